name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    env:
      UWBKIT_DATA: ${{ github.workspace }}/../uwbkit-data
      UWBKIT_REQUIRE_DATA: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make data
      - run: make test
      - run: make test-wheel
      - run: make site
      - run: make test-browser
        env:
          UWBKIT_BROWSER: google-chrome
