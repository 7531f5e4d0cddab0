version: v2
lint:
  use: [STANDARD]
breaking:
  use: [FILE]
  # The contract as first published has no go_package, and buf counts adding one as a change. A test pins its value.
  except: [FILE_SAME_GO_PACKAGE]
