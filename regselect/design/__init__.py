"""From a formula and a frame to numbers.

table, columns, text         read a frame's columns, whatever their dtypes
syntax, formula, variables   expand a formula into terms, over columns, expressions and transforms
profiles, learn              find out what the rows hold, and decide how to encode them
family, response             name the response's distribution, and check that its values suit it
reader, encoding, builder    apply those decisions to any rows, with patsy building the columns
candidates, writing          describe the encoded terms to a search, and write chosen ones as a formula
"""

from .builder import Coding
from .candidates import as_items, check_coding_is_stable, make_terms, not_a_term, read_include
from .columns import label_key, plain_zone
from .encoding import Encoding, not_rowwise
from .expression import Expression, columns_of
from .family import GAUSSIAN, Family, least_squares_only, read_family
from .formula import Formula, Term, parse, parse_terms
from .learn import EncodingReport, InMemory, Source, learn
from .profiles import tally_rows
from .reader import Reader, with_lags
from .response import check_values
from .table import Table, to_frame, to_rows
from .writing import portable_formula, readable_formula
