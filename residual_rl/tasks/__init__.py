"""What a task is built from: its interface, its randomization, its rig and kinematics."""
