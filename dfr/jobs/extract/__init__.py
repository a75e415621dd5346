"""Photos to a signature store.

`job` runs the steps: `sources`, `clips`, `plan`, `shards` and `vanished` bring the rows into line with the
photos, `schedule` cuts the unfinished rows into tasks, `task` is a worker's part, with `files` and
`geometry`, and `commit` is the driver's.
"""
