"""A model as one C99 function."""

import json
import math
import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from encogpy._version import __version__
from encogpy.formats.export import grids
from encogpy.formats.export.graph import Export, Networks, require_scales_fit, rounded
from encogpy.nn.activations import Activation, PerNeuron, graph_of
from encogpy.nn.encoders.export_form import PROJECTED, SCALED, FeatureMap, GridMap
from encogpy.nn.ensemble import Model
from encogpy.nn.novelty import LATEST
from encogpy.support.arrays import as_narrow_as_exact
from encogpy.tables.columns.forms import CYCLE_LEAD, LEAST_LOGARITHM, Calendar, Lookup, OneHot, Scaled
from encogpy.trace import c
from encogpy.trace.graph import Node
from encogpy.trace.tracing import trace_formula

# What equal tables have in common.
_Contents: TypeAlias = tuple[str, tuple[int, ...], bytes]

_LINE_WIDTH = 110
_NUMBERS_PER_LINE = {"long": 16, "float": 7, "double": 4}
_MEANINGS = {Scaled: "", Calendar: ", in days since 1970", Lookup: ", as a code:", OneHot: ", as a code:"}


def render(model: Model, stem: str, precision: str | None) -> bytes:
    """Return the C file of a model. Its function is named after the `stem` of the file."""
    name = re.sub(r"^[^A-Za-z]+", "", re.sub(r"\W+", "_", stem, flags=re.ASCII)).rstrip("_") or "model"
    export = Export(model, "C")
    source = _Source(export, export.parts[0], f"{name}_predict", precision or "float64")
    return "\n".join([*source.lines(), ""]).encode()


def _quote_name(name: str) -> str:
    """A JSON string that can neither open nor close a comment, nor form a trigraph."""
    text = "".join(char if char.isprintable() and char not in '"\\' else json.dumps(char)[1:-1] for char in name)
    text = re.sub(r"(?<=/)\*|(?<=\?)\?|\x7f", lambda found: f"\\u{ord(found[0]):04x}", text)
    return '"' + text.replace("*/", r"*\/") + '"'


def _contents_of(name: str, table: np.ndarray) -> _Contents:
    return name, table.shape, table.tobytes()


def _tables_of(step: FeatureMap | GridMap) -> dict[str, np.ndarray]:
    if isinstance(step, GridMap):
        return grids.c_tables(step)
    return {"columns": step.columns, **step.tables, **({} if step.mixes is None else {"mixes": step.mixes})}


def _indent(lines: Iterable[str]) -> Iterator[str]:
    return (line and f"    {line}" for line in lines)


def _block(head: str, body: Iterable[str]) -> list[str]:
    return [f"{head} {{", *_indent(body), "}"]


def _for(index: str, count: int) -> str:
    return f"for (long {index} = 0; {index} < {count}; {index}++)"


class _Source:
    """The text of the whole file, and of the layers of one `part`."""

    def __init__(self, export: Export, part: Networks, function: str, precision: str) -> None:
        self._export = export
        self._part = part
        self._dtype = np.dtype(precision)
        self._sizes = part.topology.sizes
        self._real, self._f = ("float", "f") if precision == "float32" else ("double", "")
        self._member = "[m]" if part.members > 1 else ""
        self._inputs = "layer_0" if export.is_scaled else "x"
        arguments = f"const {self._real} x[{export.input_count}], {self._real} y[{self._sizes[-1]}]"
        self._signature = f"void {function}({arguments})"
        require_scales_fit((*export.inputs, *export.targets), precision)

    def lines(self) -> Iterator[str]:
        yield from ("/*", *(f" * {line}".rstrip() for line in self._comment()), " */", "", "#include <math.h>", "")
        export = self._export
        means = {f"means_{i}": form.rows for i, form in enumerate(export.input_forms) if isinstance(form, Lookup)}
        yield from self._tables(means)
        if len(export.parts) == 1:
            yield from self._tables(self._part_tables())
        else:
            yield from self._part_functions()
        yield from (self._signature, "{", *_indent(self._body()), "}")

    def _part_functions(self) -> Iterator[str]:
        """A function for each part, after the encoders' tables that several of them have."""
        sources = [_Source(self._export, part, "", self._dtype.name) for part in self._export.parts]
        places: dict[_Contents, list[tuple[str, np.ndarray]]] = {}
        for source in sources:
            for name, values in source._encoder_tables().items():
                places.setdefault(_contents_of(name, values), []).append((name, values))
        shared: dict[_Contents, str] = {}
        for contents, ((name, values), *others) in places.items():
            if others and values.ndim == 1:
                shared[contents] = f"shared_{name}_{len(shared)}"
                yield from self._table(shared[contents], values)
        for index, source in enumerate(sources):
            yield from source._part_function(f"add_part_{index}", shared)

    def _part_function(self, name: str, shared: dict[_Contents, str]) -> Iterator[str]:
        """A function that adds this part's share to the outputs. Its tables are its own, so their names may recur."""
        real, outputs = self._real, self._sizes[-1]
        statements, mean = self._mean_of_members()
        added = f"{_for('j', outputs)} mixture[j] += {self._number(self._part.proportion)} * ({mean.format('j')});"
        yield f"static void {name}(const {real} {self._inputs}[{self._sizes[0]}], {real} mixture[{outputs}])"
        tables, aliases = self._part_tables(), []
        for table, values in self._encoder_tables().items():
            if known_as := shared.get(_contents_of(table, values)):
                aliases.append(f"const {self._type_of(values)} *const {table} = {known_as};")
                del tables[table]
        body = [*self._tables(tables), *aliases, *self._declarations(), *statements, "", added]
        yield from ("{", *_indent(body), "}", "")

    def _tables(self, tables: dict[str, np.ndarray]) -> Iterator[str]:
        for name, values in tables.items():
            if values.size:
                yield from self._table(name, values)

    def _encoder_tables(self) -> dict[str, np.ndarray]:
        part, tables = self._part, dict[str, np.ndarray]()
        if part.encoder:
            tables |= {"centers": part.encoder.centers, "scales": part.encoder.scales}
            tables |= {} if part.encoder.projection is None else {"projection": part.encoder.projection}
        for step in part.maps:
            tables |= {f"{step.name}_{name}": values for name, values in _tables_of(step).items()}
        return tables

    def _part_tables(self) -> dict[str, np.ndarray]:
        """The factors stay apart from the weights, which training on a device has left as floats: half the text."""
        tables = {"factors": self._part.factors}
        for number, layer in enumerate(self._part.layers, start=1):
            tables |= {f"weights_{number}": as_narrow_as_exact(layer.weights), f"biases_{number}": layer.biases}
        return self._encoder_tables() | {name: values if self._member else values[0] for name, values in tables.items()}

    def _comment(self) -> Iterator[str]:
        export = self._export
        what = f"The mean of {self._part.members} networks" if self._member else "A network"
        if len(export.parts) > 1:
            what = f"A mixture of {sum(part.members for part in export.parts)} networks"
        layers = " or ".join(dict.fromkeys(str(part.topology) for part in export.parts))
        yield from (f"{what} of {layers} neurons, from encogpy {__version__}.", "")
        yield from (f"    {self._signature};", "")
        yield from ("It keeps no state and allocates nothing. Link with -lm. Names are written as in JSON.", "")
        takes_missing = export.imputes or all(part.topology.takes_missing_values for part in export.parts)
        yield "Inputs" + (". NAN, or any other code, is missing:" if takes_missing else ":")
        for index, column in enumerate(export.inputs):
            yield f"    x[{index}]  {_quote_name(column.name)}{_MEANINGS[type(export.input_forms[index])]}"
            yield from (f"        {code} = {_quote_name(label)}" for code, label in enumerate(column.categories))
        if export.exposure:
            yield f"    x[{len(export.inputs)}]  {_quote_name(export.exposure.name)}, the exposure, which must be given"
        yield ""
        yield (
            f"Outputs, the probability of each {_quote_name(export.targets[0].name)}:" if export.classes else "Outputs:"
        )
        for index, name in enumerate(export.classes or [column.name for column in export.targets]):
            yield f"    y[{index}]  {_quote_name(name)}"

    def _numbers(self, values: ArrayLike) -> list[str]:
        return [f"{value!s}{self._f}" for value in rounded(values, self._dtype).ravel()]

    def _number(self, value: float) -> str:
        return self._numbers(value)[0]

    def _type_of(self, table: np.ndarray) -> str:
        return "long" if table.dtype.kind == "i" else "float" if table.dtype == np.float32 else self._real

    def _table(self, name: str, values: np.ndarray) -> Iterator[str]:
        kind = self._type_of(values)
        suffix = "f" if kind == "float" else ""
        if kind != "long":
            values = rounded(values, np.float32 if suffix else np.float64)
        per_line = _NUMBERS_PER_LINE[kind]

        def content(part: np.ndarray) -> Iterator[str]:
            if part.ndim == 1:
                numbers = list(map(str, part))
                for start in range(0, len(numbers), per_line):
                    is_last = start + per_line >= len(numbers)
                    yield f"{suffix}, ".join(numbers[start : start + per_line]) + suffix + ("" if is_last else ",")
                return
            for row in part:
                first, *rest = content(row)
                lines = ["{" + first, *(" " + line for line in rest)]
                yield from (*lines[:-1], lines[-1].removesuffix(",") + "},")

        shape = "".join(f"[{length}]" for length in values.shape)
        yield from (f"static const {kind} {name}{shape} = {{", *_indent(content(values)), "};", "")

    def _declarations(self) -> Iterator[str]:
        yield from (f"{self._real} layer_{number}[{size}];" for number, size in enumerate(self._sizes[1:], start=1))
        if self._member:
            yield f"{self._real} total[{self._sizes[-1]}] = {{0}};"

    def _mean_of_members(self) -> tuple[list[str], str]:
        """The statements that run the part's networks, and a pattern for their mean output of an index."""
        part, last = self._part, len(self._part.layers)
        layers = [line for number in range(1, last + 1) for line in ("", *self._layer(number))]
        fixed, by_member = self._encoder()
        layers = [*by_member, *layers]
        if not self._member:
            return [*fixed, *layers], f"layer_{last}[{{}}]"
        added = f"{_for('j', self._sizes[-1])} total[j] += layer_{last}[j];"
        return [*fixed, "", *_block(_for("m", part.members), [*layers[1:], added])], f"total[{{}}] / {part.members}"

    def _body(self) -> Iterator[str]:
        export = self._export
        if export.is_scaled:
            yield f"{self._real} layer_0[{self._sizes[0]}];"
        if len(export.parts) == 1:
            yield from self._declarations()
            statements, result = self._mean_of_members()
        else:
            yield f"{self._real} mixture[{self._sizes[-1]}] = {{0}};"
            calls = (f"add_part_{index}({self._inputs}, mixture);" for index in range(len(export.parts)))
            statements, result = ["", *calls], "mixture[{}]"
        if export.is_scaled:
            yield from ("", *self._encode_inputs())
        yield from (*statements, "")
        if export.classes or not export.is_scaled:
            yield f"{_for('j', self._sizes[-1])} y[j] = {result.format('j')};"
            return
        for trend in export.trends:
            late = f"fmin(fmax(((double)x[{trend.column}] - {trend.last!r}) / {trend.unit!r}, 0), {LATEST!r})"
            yield f"const {self._real} late_{trend.column} = ({self._real}){late};"
        for index, column in enumerate(export.numeric_targets):
            output = self._with_trends(result.format(index), index)
            value = f"{output} * {self._number(column.scale)}{self._plus(column.center)}"
            yield f"y[{index}] = {f'exp{self._f}({value})' if column.is_logarithmic else value};"
            if index in export.floored:
                yield f"if (y[{index}] < 0) y[{index}] = 0;"
            if export.exposure:
                exposure, mean = f"x[{len(export.inputs)}]", self._number(export.exposure.mean)
                yield f"y[{index}] *= {exposure} < 0 ? ({self._real})NAN : {exposure} / {mean};"

    def _with_trends(self, output: str, index: int) -> str:
        rises = []
        for trend in self._export.trends:
            terms = [f"late_{trend.column} * {self._number(trend.slopes[index])}", self._number(trend.constants[index])]
            terms += [f"layer_0[{place}] * {self._number(row[index])}" for place, row in trend.factors.items()]
            rises.append(f"(late_{trend.column} > 0 ? {' + '.join(terms)} : 0)")
        rise = " + ".join(rises)
        if not rise:
            return output
        return f"{output} * exp{self._f}({rise})" if self._export.has_log_link else f"({output} + {rise})"

    def _plus(self, value: float) -> str:
        return f" {'-' if value < 0 else '+'} {self._number(abs(value))}"

    def _encode_inputs(self) -> Iterator[str]:
        place = 0
        for index, (column, form) in enumerate(zip(self._export.inputs, self._export.input_forms, strict=True)):
            x, each_input = f"x[{index}]", f"{_for('k', column.width)} layer_0[{place} + k]"
            match form:
                case Scaled():
                    yield f"layer_0[{place}] = {self._scale_number(form, x)};"
                case Calendar():
                    yield from ("{", *_indent(self._encode_date(form, x, place)), "}")
                case Lookup():
                    codes = len(form.rows) - 1
                    yield f"{each_input} = means_{index}[{self._is_code(x, codes)} ? (long){x} : {codes}][k];"
                case OneHot():
                    yield from _block(f"if ({self._is_code(x, column.width)})", [f"{each_input} = k == {x};"])[:-1]
                    unknown = enumerate(self._numbers(form.unknown), start=place)
                    yield from _block("} else", (f"layer_0[{slot}] = {value};" for slot, value in unknown))
            place += column.width

    def _is_code(self, x: str, count: int) -> str:
        return f"{x} >= 0 && {x} < {count} && {x} == floor{self._f}({x})"

    def _scale_number(self, form: Scaled, x: str) -> str:
        imputed = f"isnan({x}) ? 0 : " if self._export.imputes and not form.keeps_gaps else ""
        if form.is_logarithmic:
            scaled = f"(log{self._f}({x}){self._plus(-form.center)}) / {self._number(form.scale)}"
            least = self._number(LEAST_LOGARITHM)
            return f"{imputed}{x} > 0 ? fmax{self._f}({scaled}, {least}) : {least}"
        # What rounding takes from a large center would show beside a small scale.
        rest = form.center - float(rounded(form.center, self._dtype))
        shift = self._plus(-form.center)
        if abs(rest) > 1e-7 * abs(form.scale):
            shift += self._plus(-rest)
        return f"{imputed}({x}{shift}) / {self._number(form.scale)}"

    def _encode_date(self, form: Calendar, x: str, place: int) -> Iterator[str]:
        """The statements that encode a date. They are in double, because a float would lose the time of day."""
        yield f"const double days = (double){x}, trend = (days - {form.center!r}) / {form.scale!r};"
        values = ["trend < -1 ? -1 : trend > 1 ? 1 : trend"]
        for number, period in enumerate(form.periods):
            part = f"part_{number}"
            yield f"const double {part} = days / {period!r} - floor((days + {CYCLE_LEAD!r}) / {period!r});"
            values += [part, *(f"{wave}({math.tau!r} * {part})" for wave in ("cos", "sin"))]
        yield from (f"layer_0[{slot}] = ({self._real})({value});" for slot, value in enumerate(values, start=place))

    def _encoder(self) -> tuple[list[str], list[str]]:
        """The statements that fill `gated`: those that all members share, and those for each member."""
        part, count = self._part, self._sizes[0]
        if not part.encoder:
            return [], []
        shared = ["", "/* The encoder */", f"{self._real} {SCALED}[{count}], features[{part.topology.widths[0]}];"]
        shared.append(f"{_for('j', count)} {SCALED}[j] = ({self._inputs}[j] - centers[j]) / scales[j];")
        if (projection := part.encoder.projection) is not None:
            shared.append(f"{self._real} {PROJECTED}[{len(projection)}] = {{0}};")
            product = f"{_for('k', count)} {PROJECTED}[j] += projection[j][k] * {SCALED}[k];"
            shared += _block(_for("j", len(projection)), [product])
        by_member, start = list[str](), 0
        for step in part.maps:
            place = f"*{step.name} = features + {start}" if step.is_feature else f"{step.name}[{step.width}]"
            if step.is_feature:
                start += step.width
            statements = by_member if step.name in part.by_member else shared
            statements += ["", f"{self._real} {place};", *self._feature_map(step)]
        width = part.topology.widths[0]
        by_member += ["", f"{self._real} gated[{width}];"]
        by_member.append(f"{_for('k', width)} gated[k] = features[k] * factors{self._member}[k];")
        return shared, by_member

    def _feature_map(self, step: FeatureMap | GridMap) -> list[str]:
        name = step.name
        member = self._member if step.name in self._part.by_member else ""
        if isinstance(step, GridMap):
            return grids.c_statements(step, self._real, member)
        index = f"{member}[j]" if step.mixes is None else f"{member}[j][k]"
        arguments = ["value", *(f"{name}_{table}{index}" for table in step.tables)]
        (formula,) = trace_formula(step.formula, len(arguments))
        body = [f"const {self._real} value = {step.source}[{name}_columns[j]];"]
        if step.mixes is None:
            body += self._statements(formula, arguments, f"{name}[j]")
        else:
            values, count = step.mixes.shape[-2:]
            each_value = f"{_for('i', values)} {name}[{values} * j + i]"
            mixing = f"{each_value} += {name}_mixes{member}[j][i][k] * term;"
            summing = [*self._statements(formula, arguments, f"const {self._real} term"), mixing]
            body += [f"{each_value} = 0;", *_block(_for("k", count), summing)]
        return _block(_for("j", len(step.columns)), body)

    def _layer(self, number: int) -> Iterator[str]:
        activation = self._part.layers[number - 1].activation
        size = self._sizes[number]
        target = f"layer_{number}"
        body = [f"{self._real} z = biases_{number}{self._member}[j];"]
        column = 0
        for source in reversed(range(0 if self._part.shortcut else number - 1, number)):
            first_values = "gated" if self._part.encoder else self._inputs
            values = f"layer_{source}" if source else first_values
            weight = f"({self._real})weights_{number}{self._member}[j][{f'{column} + ' if column else ''}k]"
            width = self._part.topology.widths[source]
            body.append(f"{_for('k', width)} z += {weight} * {values}[k];")
            column += width
        yield f"/* Layer {number}: {activation} */"
        yield from _block(_for("j", size), [*body, *self._apply_activation(activation, f"{target}[j]")])
        if activation.name == "softmax":
            top = f"top_{number}"
            total = f"total_{number}"
            each = _for("j", size)
            yield f"{self._real} {top} = {target}[0], {total} = 0;"
            yield f"{each} {top} = fmax{self._f}({top}, {target}[j]);"
            yield f"{each} {total} += {target}[j] = exp{self._f}({target}[j] - {top});"
            yield f"{each} {target}[j] /= {total};"

    def _apply_activation(self, activation: Activation, target: str) -> Iterator[str]:
        if isinstance(activation, PerNeuron):
            cases = []
            for shared, neurons in activation.groups.items():
                *labels, last = textwrap.wrap(" ".join(f"case\0{neuron}:" for neuron in neurons), _LINE_WIDTH - 20)
                cases += [*labels, *_block(last, [*self._apply_activation(shared, target), "break;"])]
            yield from _block("switch (j)", (line.replace("\0", " ") for line in cases))
        elif activation.name == "softmax":
            yield f"{target} = z;"
        else:
            yield from self._statements(graph_of(activation), ["z"], target)

    def _statements(self, formula: Node, arguments: list[str], target: str) -> Iterator[str]:
        return c.statements(formula, arguments, target, self._real, self._number)
