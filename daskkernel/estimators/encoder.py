"""The command line's encoding of a table's columns, as a scikit-learn transformer."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from daskkernel.estimators.context import Output, VectorLike
from daskkernel.files import frames
from daskkernel.files.columns import Reading
from daskkernel.files.schema import Schema
from daskkernel.native.types import Labels


@dataclass(eq=False, repr=False)
class TableEncoder(TransformerMixin, BaseEstimator):
    """Turns a frame of pandas, Polars or Dask into numbers, as the command line does with a file.

    Text and categorical columns are one-hot encoded, and timestamps become seconds. Identifiers and
    free text are left out, with a warning. A value that ``fit`` did not see matches no category.

    Parameters
    ----------
    missing : "error" or "fill", default="error"
        "fill" puts in a column's mean; a missing category matches none.
    ignore : list of str, default=()
        Columns to leave out.
    categorical : list of str, default=()
        Columns of numbers to encode as categories.
    keep : list of str, default=()
        Columns to use although they look like identifiers.

    Attributes
    ----------
    schema_ : dict
        The columns that are used, under "names", with their "categories", "means" and "times".

    Examples
    --------
    >>> import daskkernel as dk
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"size": [1.0, None, 3.0], "colour": ["red", "blue", "red"]})
    >>> dk.TableEncoder("fill").fit_transform(frame).tolist()
    [[1.0, 0.0, 1.0], [2.0, 1.0, 0.0], [3.0, 0.0, 1.0]]
    """

    missing: str = "error"
    _: KW_ONLY
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    keep: Sequence[str] = ()

    def fit(self, X: frames.Frame, y: VectorLike = None) -> Self:
        """Find what each column holds, in one pass.

        Parameters
        ----------
        X : dataframe of shape (rows, columns)
            A Dask frame stays on its workers.
        y : any, default=None
            Ignored.

        Returns
        -------
        self
        """
        if self.missing not in ("error", "fill"):
            raise ValueError(
                f"missing must be 'error' or 'fill'; got {self.missing!r}. To leave rows out, "
                "call dropna on the frame and its target first."
            )
        named = (self.ignore, self.categorical, self.keep)
        roles = ((own,) if isinstance(own, str) else tuple(map(str, own)) for own in named)
        reading = Reading(*roles, missing=self.missing, say=frames.warn)  # type: ignore[arg-type,misc]
        self.schema_ = frames.learn(X, reading).described()
        return self

    def transform(self, X: frames.Frame) -> Output:
        """Columns are matched by name, and any others are ignored.

        Parameters
        ----------
        X : dataframe of shape (rows, columns)
            In memory or in Dask.

        Returns
        -------
        rows : array of shape (rows, features)
            A lazy Dask array for a Dask frame.
        """
        return frames.encoded(X, self._schema, frames.warn)

    def get_feature_names_out(self, input_features: Labels | None = None) -> Labels:
        """A category's is its column's name, an underscore, and its value.

        Parameters
        ----------
        input_features : any, default=None
            Ignored.

        Returns
        -------
        names : array of shape (features,)
        """
        return np.array(self._schema.feature_names, object)

    @property
    def _schema(self) -> Schema:
        check_is_fitted(self)
        return Schema(**self.schema_)  # type: ignore[arg-type]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.categorical = True
        tags.input_tags.allow_nan = self.missing == "fill"
        return tags
