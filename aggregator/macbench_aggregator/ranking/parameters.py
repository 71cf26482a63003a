"""A case's parameters as the columns of a table. A new field of `Parameters` is a new column."""

from typing import Any, ClassVar

from macbench_shared.catalogue.case import PARAMETERS, Parameters

# Each parameter's column. The leaderboard has another use for `rank` and `precision`.
COLUMNS: dict[str, str] = {
    name: field.metadata["column"] or name for name, field in PARAMETERS.items()
}


class ParameterColumns:
    """The base of a dataclass that has one field for each parameter, named as in `COLUMNS`.

    A subclass declares only the fields that it wants in a certain place, or that typed code reads.
    The others are added at its end. Keywords on the class give a parameter another column.
    """

    PARAMETER_COLUMNS: ClassVar[dict[str, str]] = COLUMNS

    def __init_subclass__(cls, **columns: str) -> None:
        cls.PARAMETER_COLUMNS = cls.PARAMETER_COLUMNS | columns
        for name, column in cls.PARAMETER_COLUMNS.items():
            if column not in cls.__annotations__:
                cls.__annotations__[column] = PARAMETERS[name].type
                setattr(cls, column, None)

    @classmethod
    def columns_of(cls, parameters: Parameters) -> dict[str, Any]:
        """The keyword arguments that give a new row these parameters."""
        return {column: getattr(parameters, name) for name, column in cls.PARAMETER_COLUMNS.items()}

    @property
    def parameters(self) -> Parameters:
        columns = self.PARAMETER_COLUMNS
        return Parameters(**{name: getattr(self, column) for name, column in columns.items()})
