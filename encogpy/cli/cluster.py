"""`encogpy cluster`."""

import numpy as np

from encogpy.cli.arguments import Commands, Options, add_command, add_device, note, require_separate
from encogpy.cli.inputs import add_column_roles, add_table_options, holds_arrays, read_table
from encogpy.cli.outputs import add_results_output, kept_columns, require_results_destination, write_results
from encogpy.cluster import KMeans
from encogpy.errors import DataError
from encogpy.formats.data import load_inputs
from encogpy.methods.options import PRECISIONS
from encogpy.support.checks import whole_number
from encogpy.tables.table import Table, plain_names
from encogpy.tabular import report
from encogpy.tabular.clustering import EncodedTable


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, cluster)
    parser.add_argument("table", metavar="TABLE", help="a table, a file of arrays with an x, or - for standard input")
    parser.add_argument("-k", "--clusters", type=int, required=True, metavar="K", help="how many clusters to find")
    add_results_output(parser)
    parser.add_argument("--centers", metavar="FILE.csv", help="also write each cluster's size and centre")
    parser.add_argument("--no-scale", dest="scale", action="store_false", help="for columns that share one unit")
    parser.add_argument("--restarts", type=int, default=5, metavar="N", help="keep the best of N runs (default: 5)")
    parser.add_argument("--iterations", type=int, default=300, metavar="N", help="the most of a run (default: 300)")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    parser.add_argument("--precision", choices=PRECISIONS, default="float32")
    parser.add_argument("-q", "--quiet", action="store_true", help="print only the labels")
    add_device(parser, with_engine=False)
    add_column_roles(parser)
    add_table_options(parser)


def cluster(options: Options) -> None:
    """Label a table's rows by k-means, as CSV with one row for each row in."""
    for name, least in (("clusters", 1), ("restarts", 1), ("iterations", 1), ("seed", 0)):
        whole_number(f"--{name}", getattr(options, name), at_least=least)
    for path in (options.output, options.centers):
        require_results_destination(path)
    require_separate([options.output, options.centers], [options.table])

    table = _read_points(options)
    kept = kept_columns(table, options.keep)
    points = EncodedTable(table, options.ignore, options.categorical, options.numeric, options.weight, options.scale)
    if not options.quiet:
        note(f"clustering {len(table):,} rows\n{report.decisions_text(points.decisions, [])}")
    where = {"device": options.device, "precision": options.precision}
    model = KMeans(
        options.clusters, n_init=options.restarts, max_iter=options.iterations, random_state=options.seed, **where
    )
    found = points.cluster(model)

    if not options.quiet:
        summary = f"inertia {model.inertia_:.6g} after {model.n_iter_} iterations on {model.device_}"
        note(f"{summary}\n{report.centres_text(found.sizes, found.centres)}")
    if options.centers is not None:
        clusters = [("cluster", np.arange(len(found.sizes))), ("rows", found.sizes)]
        write_results(options.centers, clusters, found.centres, suffix="_center")
    write_results(options.output, kept, [("cluster", found.labels)], suffix="_found")


def _read_points(options: Options) -> Table:
    if not holds_arrays(options, options.table):
        return read_table(options, options.table, options.keep)
    x = np.asarray(load_inputs(options.table)[0])
    if x.ndim not in (1, 2) or not x.size:
        raise DataError(f"In {options.table}, x must be rows by columns, but its shape is {x.shape}.")
    x = x.reshape(len(x), -1)
    return Table(plain_names("x", x.shape[1]), list(x.T), options.table)
