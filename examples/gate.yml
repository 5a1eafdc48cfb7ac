# Copy this to .github/workflows/ in a plugin's repository, which needs:
#   - knowledge-harness among the package's dependencies;
#   - gate.toml, a --config file that names the plugin, such as `injectors = "mine"`;
#   - gate.json, the leaderboard.json that this config gave on the main branch.
name: leaderboard

on: pull_request

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install .
      # The model alone is cached. A cached result could hide a broken plugin.
      - uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface
          key: models-${{ hashFiles('gate.toml') }}
      - run: harness compare --config gate.toml --out results
      # It also runs after a failed comparison, so that the summary names the cell.
      - if: ${{ !cancelled() }}
        run: harness gate gate.json results --junit gate.xml --summary "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: leaderboard
          path: |
            gate.xml
            results/leaderboard.json
