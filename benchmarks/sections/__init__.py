"""The tables of docs/performance.md: what each measures, and how it is shown."""
