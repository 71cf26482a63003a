name: Add a report to the board
description: Attach the file that macbench-agent wrote, to add a report or to withdraw one.
title: "Report"
body:
  - type: markdown
    attributes:
      value: |
        `macbench-agent submit` wrote a file named `macbench-report-….json`, and said what is in it.
        **Once you drop it here, it is public**, under your GitHub name. A workflow checks it, adds it
        to the board, and answers here within a few minutes.

        To take a report back, attach the file that `macbench-agent withdraw` wrote. The report then
        leaves the site, but this repository's history keeps a copy.
  # The workflow knows a submission by this label, which GitHub writes into the issue as a heading.
  - type: textarea
    id: report
    attributes:
      label: Signed report
      description: Drop the file into this box, and wait until it has become a link.
    validations:
      required: true
