defaults:
  - quiet_hydra
  - _self_

out: null    # the project's folder and its task's name; a bare word sets it too
model: null  # a URDF, xacro or MJCF file
scene: null  # a URDF or MJCF file of what is around the robot: a table, furniture, objects
grasp: null  # the body or geom to take hold of; by default a handle, or else a loose object
tip: null    # the link or site that does the work; by default the tool's frame
xacro_args: null  # a xacro file's arguments, as in '{ur_type: ur5e}'
template: null  # reach, grasp, insert, quadruped or floating; by default from the robot and the scene
