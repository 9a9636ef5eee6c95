site_name: residual-rl
site_description: Keep your controller, and learn a small, bounded correction on top of it.
site_dir: build/manual
strict: true
validation: {omitted_files: warn, anchors: warn, unrecognized_links: warn}
hooks: [tools/manual_examples.py]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options: {show_root_heading: true, show_source: false, heading_level: 3}

nav:
  - README.md
  - install.md
  - method.md
  - glossary.md
  - Tutorials:
      - tutorials/urdf.md
      - tutorials/grasping.md
      - so101.md
      - tutorials/gymnasium.md
      - tutorials/ros2.md
      - insertion.md
  - Training:
      - own-robot.md
      - parts.md
      - randomization.md
      - margins.md
      - recipe.md
      - tuning.md
      - learning.md
      - demonstrations.md
      - vision.md
      - cluster.md
  - Judging:
      - comparing.md
      - no-gain.md
      - replay.md
  - On a robot:
      - robots.md
      - command-path.md
      - ros2.md
      - safety.md
      - from-the-robot.md
  - Tasks:
      - tasks.md
      - tasks/fetch.md
      - tasks/door.md
      - tasks/insert.md
      - tasks/quadruped.md
      - tasks/trifinger.md
      - tasks/walker.md
  - Measured:
      - results.md
      - speed.md
      - limits.md
  - Reference:
      - commands.md
      - python.md
      - reference.md
      - models.md
      - logs.md
      - files.md
      - design.md
      - credits.md
