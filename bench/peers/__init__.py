"""Times other people's kernels on the rows of a `ulpgate bench` report, and draws them beside ours."""
