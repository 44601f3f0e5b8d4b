"""Reading the files, tables and downloads that people have.

In the order that a source meets them:

- To local files: `sources`, then `fetch` (`folders`, `archives`, `download`, `datasets`, `demo`)
  or `sql`.
- To a `table` of cells: `opening` chooses `delimited` (`header`, `quotes`), `records` (`scanner`,
  `literals`) or `typed`. `streams` gives the first two their bytes.
- To a meaning for each column: `columns` by name, `positions` and `layouts` by content.
- To values: `texts`, `numbers`, `times`, `labels` and `availability`. A `plan` with its `filters`
  turns a chunk into rows, `batches` runs it on threads, and `rejects` keeps what could not be read.
- To a result: `ratings` (`collector`, `encoder`, `scales`), `attributes` (`variants`) and
  `joining`, `pairs` and `ids`. `converting` and `writing` turn one file into another.
"""
