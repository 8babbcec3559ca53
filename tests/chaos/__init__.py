"""A chaos run: real nodes, workers and Postgres are broken under load, and the runs are then audited.

Every input, event and answer carries a fresh random *mark*, which each task is handed by those that it
depends on. Callers and components write the marks that they see into ledgers of their own. The audit holds
those against the runs as they ended, and against Postgres's own record of when it committed each mark.
"""
