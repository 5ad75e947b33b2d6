"""From a formula and a frame to numbers. This is the only part of the package that knows patsy.

table, columns      read a frame's columns, whatever their dtypes
formula             expand a formula into terms, over the variables of expressions and transforms
census, learn       find out what the rows hold, and decide how to encode them
reader, encoding    apply those decisions to any rows, with builder for what patsy builds
units, writing      describe the encoded terms to a search, and write chosen ones as a formula
"""
