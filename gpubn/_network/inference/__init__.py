"""The one engine behind every answer, for any mix of discrete and continuous variables.

It has two entry points: `queries` for one set of evidence, and `rows` for every row of a table.

Once the states are fixed, the unobserved numbers are jointly normal (`normal`). Integrating them
out leaves factors over states alone (`factors`), as a network of tables has from the start. Those
are summed exactly: on a junction tree for a query (`exact`), and by compiled bucket elimination
for rows (`elimination`). What has no closed form or is too large is sampled (`proposal`,
`approximate`). Such an answer comes with its standard error, or is refused.
"""
