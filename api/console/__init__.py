"""The console: static pages for a browser, which use the same API as everything else."""
