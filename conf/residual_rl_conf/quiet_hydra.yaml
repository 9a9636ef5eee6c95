# The commands choose their own folders, so Hydra writes none and keeps the caller's directory.
defaults:
  - override /hydra/job_logging: none
  - override /hydra/hydra_logging: none

hydra:
  output_subdir: null
  run: {dir: .}
  sweep: {dir: "${out}", subdir: .}
  job: {chdir: false}
