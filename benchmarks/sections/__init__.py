"""The tables of docs/guide/performance.md: what each measures, and how it is shown."""
