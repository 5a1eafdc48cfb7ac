# Copy this to .github/workflows/ in a plugin's repository, which needs:
#   - knowledge-harness among the package's dependencies;
#   - gate.toml, a --config file that names the plugin, such as `injectors = "mine"`;
#   - gate.json, a copy of results/leaderboard.json from the main branch. Make it with the same
#     flags as below: harness compare --config gate.toml --device cpu --precision fp32
name: leaderboard

on: pull_request

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install .
      # Cache only the pretrained model, because a cached result could hide a broken plugin.
      - uses: actions/cache@v6
        with:
          path: ~/.cache/huggingface
          key: models-${{ hashFiles('gate.toml') }}
      # Runners differ in bf16 support, so the default precision would vary from one to another.
      - run: harness compare --config gate.toml --device cpu --precision fp32 --out results
      # The gate also runs after a failed comparison, so that the summary says what failed.
      - if: ${{ !cancelled() }}
        run: harness gate gate.json results --junit gate.xml --summary "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: leaderboard
          path: |
            gate.xml
            results/leaderboard.json
