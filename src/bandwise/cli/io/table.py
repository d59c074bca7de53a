"""An open input file, and the columns that a command requests from it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import polars as pl

from bandwise._utils.errors import InputError
from bandwise.cli.io.codebook import Codebook
from bandwise.cli.io.column import INFERRED_ROLES, ColumnReader, Role
from bandwise.cli.io.formats import read_raw_table
from bandwise.cli.io.header import locate_column
from bandwise.cli.io.raw_table import ReadOptions
from bandwise.cli.io.rows import check_total, drop_empty_rows


class TableFile:
    """The file at `path` ("-" is standard input), with the role of each requested column.

    `references` has the source sample's columns that those of the same name must agree with.
    """

    def __init__(
        self,
        path: str,
        roles: Mapping[str, Role],
        options: ReadOptions,
        references: Mapping[str, pl.Series] | None = None,
    ) -> None:
        self.name = "standard input" if path == "-" else path
        self.options, self._optional_names = options, set[str]()
        self.unread_columns: dict[str, str] = {}  # Why each optional column was dropped
        inferred_names = [name for name, role in roles.items() if role in INFERRED_ROLES]
        with self.add_path_to_errors():
            self.raw_table = read_raw_table(path, roles, options)
            keys = {name: str(locate_column(name, self.raw_table.header)) for name in roles}
        self.columns = {
            name: ColumnReader(
                name,
                keys[name],
                role,
                self.raw_table,
                options,
                reference=(references or {}).get(name),
                is_only_inferred=inferred_names == [name],
            )
            for name, role in roles.items()
        }

    def request_other_columns(self, get_role: Callable[[str], Role | None]) -> None:
        """Request the other columns that have a role. `read_columns` drops those it cannot read."""
        keys = {column.key for column in self.columns.values()}
        names = [cell.strip() for cell in self.raw_table.header]
        for index, name in enumerate(names):
            if str(index) in keys or not name or (role := get_role(name)) is None:
                continue
            if name in self.columns or names.count(name) > 1:
                self.unread_columns[name] = f"several columns are called {name!r}"
                continue
            self.columns[name] = ColumnReader(
                name,
                str(index),
                role,
                self.raw_table,
                self.options,
                reference=None,
                is_only_inferred=False,
            )
            self._optional_names.add(name)

    def get_codebook(self, name: str) -> Codebook | None:
        return self.raw_table.codebooks.get(self.columns[name].key)

    def read_columns(self) -> pl.DataFrame:
        """Return the requested columns, converted, under their requested names."""
        with self.add_path_to_errors():
            batches = list(self._iter_requested())
            if batches[0].schema != batches[-1].schema:
                batches = list(self._iter_requested(all_as_text=True))
            # Concatenated first, so that type inference sees entire columns.
            batch, columns = pl.concat(batches), []
            for name, reader in list(self.columns.items()):
                try:
                    if not (column := reader.convert_batch(batch)).count():
                        raise InputError(f"column {name!r} has no values")
                    columns.append(column)
                except InputError as error:
                    if name not in self._optional_names:
                        raise
                    self.unread_columns[name] = str(error)
                    del self.columns[name]
            return pl.DataFrame(columns)

    def iter_batches(self) -> Iterator[pl.DataFrame]:
        """Yield the rows of `read_columns` in batches."""
        with self.add_path_to_errors():
            for batch in self._iter_requested():
                yield pl.DataFrame(
                    [reader.convert_batch(batch) for reader in self.columns.values()]
                )

    def iter_raw_batches(
        self, keys: Sequence[str], text_keys: Sequence[str]
    ) -> Iterator[pl.DataFrame]:
        """Yield the unconverted observations, with the file's row numbers in a column "row"."""
        row_number, last_batch = self.raw_table.first_row, None
        for cells in self.raw_table.iter_batches(keys, text_keys):
            batch = cells.with_row_index("row", row_number)
            row_number += cells.height
            batch = drop_empty_rows(batch) if self.raw_table.is_free_form else batch
            if batch.height:
                yield (last_batch := batch)
        if last_batch is None:
            raise InputError("there are no rows below the header")
        if self.raw_table.is_free_form:
            check_total(last_batch, [column.key for column in self.columns.values()])

    @contextmanager
    def add_path_to_errors(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise InputError(
                f"{self.name}: the text is not {getattr(error, 'encoding', 'readable')}: "
                "give its --encoding, such as cp1252 or utf-16"
            ) from None
        except OSError as error:
            raise InputError(f"{self.name}: {error.strerror or error}") from None
        except (InputError, pl.exceptions.PolarsError) as error:
            raise InputError(f"{self.name}: {str(error).splitlines()[0]}") from None

    def _iter_requested(self, all_as_text: bool = False) -> Iterator[pl.DataFrame]:
        columns = self.columns.values()
        keys = list(dict.fromkeys(column.key for column in columns))
        text_keys = [column.key for column in columns if all_as_text or column.needs_text]
        for batch in self.iter_raw_batches(keys, text_keys):
            yield batch.select("row", *keys)
