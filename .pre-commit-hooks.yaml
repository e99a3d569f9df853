# These use the installed longwatch: in an environment of the hook's own, checks would get the wrong Python.
- id: longwatch-premerge
  name: longwatch premerge
  description: Run the checks that the change calls for, and scan it for what must not be published.
  entry: longwatch premerge
  language: system
  pass_filenames: false
  always_run: true
  stages: [pre-commit, pre-push, manual]

- id: longwatch-premerge-verify
  name: longwatch premerge --verify
  description: Refuse unless HEAD holds exactly the content that has a valid receipt.
  entry: longwatch premerge --verify --committed
  language: system
  pass_filenames: false
  always_run: true
  stages: [pre-push, manual]
