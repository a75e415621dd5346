"""Two stores to a match result.

`plan` cuts all pairs into blocks, `task` scores and reduces each, to neighbours or `histograms`, and `job`
commits the result and resumes it.
"""
