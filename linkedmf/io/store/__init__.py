"""The saved format, its migrations, and zarr stores. docs/saving.md specifies the format.

A result becomes a plain *tree*, and `tree.py` turns any tree into HDF5 and back. A tree is made of

- dicts whose keys are identifiers, and lists, which become groups;
- None, booleans, numbers and text, which become attributes;
- NumPy arrays, CSR and CSC matrices, and pandas indexes, series and frames;
- labels such as dates and tuples, and dicts with any labels as keys. These become JSON text, so
  they cannot hold arrays: put arrays in a list, not in a tuple.

To add a field, write it and read it with `.get`, so that older files load without it. To change
what a field means, raise the version and convert the older tree in the reader.

To add a kind of result, say "imputer":

1. In a file of this package, define `IMPUTER = Kind(type, write, read, migrate, version=1)`.

   - `write(result)` returns the file's root. What is particular to the kind goes in
     `{"extras": {"imputer": {...}}}`, which `save` stamps with the kind's version. A grid or a fit
     that the result rests on goes beside it: `write_fit(fit) | {"extras": ...}`.
   - `read(tree)` returns the result; `read_fit(tree)` and `read_grid(tree)` ignore the extras.
   - `migrate(old)` returns the same root from a file of version 1. There, an object is a dict of
     its fields, with its name under "class". `version1.migrate_fit` and `migrate_grid` convert
     nested fits and grids. A migration imports none of our classes, and spells out its constants.

2. Store each constant that the result depends on. Either give the stored value to the loaded
   result, or call `kinds.check_constants`, which warns if the code's value has changed.
3. Add one line to `kinds.REGISTRY`.
"""
