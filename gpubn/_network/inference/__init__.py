"""The one engine behind every answer, for any mix of discrete and continuous variables.

It has two entry points: `queries` for one set of evidence, and `rows` for every row of a table.
Numbers are scores on their variables' scales, and `units` turns them back.

Where the families are linear and normal in the unobserved numbers, those are jointly normal once
the states are fixed (`normal`). Integrating them out leaves factors over states alone (`factors`),
as a network of tables has from the start. Those are summed exactly: on a junction tree for a query
(`exact`), and by compiled bucket elimination for rows (`elimination`).

All else, and all that is too large, goes to a particle filter (`particles`), whose answers come
with their standard errors. `approximate` samples a query until it has the accuracy asked for.
"""
