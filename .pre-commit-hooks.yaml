- id: longwatch-premerge
  name: longwatch premerge
  description: Run the checks that the change calls for, and scan it for what must not be published.
  entry: longwatch premerge
  language: python
  pass_filenames: false
  always_run: true
  stages: [pre-commit, pre-push, manual]

- id: longwatch-premerge-verify
  name: longwatch premerge --verify
  description: Refuse unless this exact content has a valid receipt.
  entry: longwatch premerge --verify
  language: python
  pass_filenames: false
  always_run: true
  stages: [pre-push, manual]
