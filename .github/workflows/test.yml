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
      UWBKIT_DATA: ~/uwbkit-data
      UWBKIT_REQUIRE_DATA: "1"
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - id: data
        uses: actions/cache/restore@v5
        with:
          path: ${{ env.UWBKIT_DATA }}
          key: data-${{ hashFiles('data/datasets_files.csv') }}
          restore-keys: data-
      - run: make data
      # Saved here, so that a failing test does not cost the download.
      - if: steps.data.outputs.cache-hit != 'true'
        uses: actions/cache/save@v5
        with:
          path: ${{ env.UWBKIT_DATA }}
          key: ${{ steps.data.outputs.cache-primary-key }}
      - run: make test
      - run: make test-wheel
      - run: make site
      - run: make test-browser
        env:
          UWBKIT_BROWSER: google-chrome
