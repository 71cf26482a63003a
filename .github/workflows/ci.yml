name: CI

on:
  push:
    paths-ignore: [board/**]
  pull_request:
    paths-ignore: [board/**]

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - run: .ci/run

  # A small virtual Mac: 3 cores, 7 GB and a paravirtual GPU. Each step runs whatever became of
  # those before it, and all that they print is kept.
  apple-silicon:
    runs-on: macos-latest
    timeout-minutes: 120
    defaults:
      run:
        shell: bash # Named, it has pipefail, so that `tee` hides no failure.
    env:
      MACBENCH_HOME: ${{ github.workspace }}/.tools/home
      EVIDENCE: ${{ github.workspace }}/.tools/evidence
    steps:
      - uses: actions/checkout@v5
      - name: Install
        timeout-minutes: 10
        run: |
          mkdir -p "$EVIDENCE"
          make install 2>&1 | tee "$EVIDENCE/install.txt"
      - name: Fingerprint
        if: ${{ !cancelled() }}
        timeout-minutes: 2
        run: .venv/bin/macbench-agent fingerprint --json | tee "$EVIDENCE/fingerprint.json"
      - name: Diagnose
        if: ${{ !cancelled() }}
        continue-on-error: true # A virtual Mac may well have findings.
        timeout-minutes: 5
        run: .venv/bin/macbench-agent doctor --capture "$EVIDENCE/capture" 2>&1 | tee "$EVIDENCE/doctor.txt"
      - name: Measure
        if: ${{ !cancelled() }}
        timeout-minutes: 10
        run: make run 2>&1 | tee "$EVIDENCE/run.txt"
      - name: Check where each step is placed
        if: ${{ !cancelled() }}
        continue-on-error: true # A paravirtual GPU may be missing, or compute wrongly.
        timeout-minutes: 20
        run: .venv/bin/python -m scripts.placement 2>&1 | tee "$EVIDENCE/placement.txt"
      # The paravirtual GPU has no bfloat16, and may use about 5 GB. The command ends with an error
      # unless the case is trained on the GPU and passes the arithmetic check.
      - name: Fine-tune a language model on MLX's GPU
        if: ${{ !cancelled() }}
        timeout-minutes: 20
        run: |
          make mlx 2>&1 | tee "$EVIDENCE/mlx.txt"
          .venv/bin/macbench-agent run --workload smollm2-135m-lora --backend mlx --device gpu \
            --precision float32 --batch-size 1 --sequence-length 128 --repeat 1 \
            2>&1 | tee "$EVIDENCE/language.txt"
      - name: Install the other back ends
        if: ${{ !cancelled() }}
        timeout-minutes: 10
        run: make --keep-going back-ends 2>&1 | tee "$EVIDENCE/back-ends.txt"
      - name: Test
        if: ${{ !cancelled() }}
        timeout-minutes: 35
        run: make test 2>&1 | tee "$EVIDENCE/tests.txt"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: apple-silicon
          include-hidden-files: true
          path: |
            .tools/evidence
            .tools/home/logs
            .tools/home/reports
