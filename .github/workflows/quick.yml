# The tests that need no harness, on macOS and Linux, with the oldest and the newest Python.
name: quick
on: [push, pull_request]
permissions:
  contents: read
jobs:
  quick:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, ubuntu-latest]
        python: ["3.11", "3.x"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the tests install each release from the history
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - if: runner.os == 'macOS'
        run: brew install tmux fish nats-server
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes tmux zsh fish nats-server openssh-server kitty xvfb fontconfig libxcursor1
          sudo mkdir -p /run/sshd
      - run: make quick
