# The manual's site, which `zensical build` writes. A broken link or anchor fails the build.
site_name: residual-rl
site_description: Keep your controller, and learn a small, bounded correction on top of it.
site_dir: build/manual
strict: true
validation: {invalid_links: true, invalid_link_anchors: true}

theme:
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - macros:
      module_name: tools/manual_macros
      on_undefined: strict
      on_error_fail: true
      render_by_default: false
      force_render_paths: |
        commands.md
        settings.md
        examples.md
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options: {show_root_heading: true, show_source: false, heading_level: 3}

nav:
  - Start:
      - README.md
      - install.md
      - method.md
  - From controller to robot:
      - tutorials/gymnasium.md
      - tutorials/urdf.md
      - robots.md
      - from-the-robot.md
  - Describe your problem:
      - own-robot.md
      - controllers.md
      - parts.md
      - models.md
      - randomization.md
      - environments.md
  - Worked examples:
      - tutorials/grasping.md
      - insertion.md
      - so101.md
      - tasks.md
  - Train:
      - recipe.md
      - tuning.md
      - learning.md
      - demonstrations.md
      - vision.md
      - cluster.md
      - python.md
  - Judge the result:
      - comparing.md
      - no-gain.md
      - margins.md
      - replay.md
  - Work with hardware:
      - safety.md
      - command-path.md
      - drivers.md
      - ros2.md
      - logs.md
  - Reference:
      - commands.md
      - settings.md
      - reference.md
      - examples.md
      - files.md
      - glossary.md
  - About:
      - results.md
      - speed.md
      - limits.md
      - design.md
      - credits.md
