"""The `safe-po` command. Results go to stdout, and everything else to stderr."""

import atexit
import gc
import io
import json
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from safe_po.cli.parser import own_algorithms, parse
from safe_po.settings.functions import is_controller
from safe_po.system.errors import InputError, SafePOError, SafePOWarning


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0 when done, whatever the verdict; 2 for wrong input; 1 for anything else."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # help and users' names may not be ASCII
    atexit.register(gc.freeze)  # or the last collections walk all of torch, which takes most of a second
    argv = sys.argv[1:] if argv is None else argv
    try:
        with _stdout_kept_for_results():
            own = own_algorithms(argv)
        options = parse(argv, own)
        options.pop("debug", None)
        commands: dict[str, Callable[[dict[str, Any]], object]] = {
            "train": _train,
            "check": _check,
            "resume": _resume,
            "sweep": _sweep,
            "eval": _evaluate,
            "stress": _stress,
            "export": _export,
            "report": _report,
            "video": _video,
            "solve": _solve,
            "list": _list,
            "setup": _set_up,
        }
        command = commands[options.pop("command")]
        with _stdout_kept_for_results(), _plain_warnings(), _sigterm_interrupts():
            result = command(options)
    except (Exception, KeyboardInterrupt) as raised:
        if "--debug" in argv:
            traceback.print_exc()
        error = raised if isinstance(raised, SafePOError | KeyboardInterrupt) else _cause_of(raised)
        print(_explain(error), *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    _print_result(result)
    failed = getattr(result, "failed", ())  # a sweep's runs
    if "--debug" in argv:
        sys.stderr.writelines(run.traceback for run in failed)
    return 1 if failed else 0


# The commands import their code when they run, so that `--help` and a wrong flag answer at once.


def _train(options: dict[str, Any]) -> str:
    from safe_po.api.train import carry_out
    from safe_po.planning.resuming import plan_run

    return str(carry_out(plan_run(options)))


def _check(options: dict[str, Any]) -> str:
    from safe_po.api.check import check

    as_json = options.pop("json", False)
    options.pop("quiet", None)
    result = check(**options)
    return json.dumps(result.to_dict()) if as_json else str(result)


def _resume(options: dict[str, Any]) -> str:
    from safe_po.api.train import continue_run

    return str(continue_run(**options))


def _sweep(options: dict[str, Any]) -> object:
    from safe_po.planning.resolver import Resolver
    from safe_po.sweeps.sweep import carry_out_sweep

    return carry_out_sweep(Resolver(options).alternatives())


def _export(options: dict[str, Any]) -> str:
    from safe_po.api.export import export

    return str(export(**options))


def _evaluate(options: dict[str, Any]) -> str:
    from safe_po.api.evaluate import evaluate

    as_json, every_member = options.pop("json", False), options.pop("members", False)
    result, where = (
        evaluate(**options),
        f"\nRun: {Path(options['out']).absolute()}" if "out" in options else "",
    )
    return json.dumps(result.to_dict()) if as_json else result.text(every_member=every_member) + where


def _stress(options: dict[str, Any]) -> str:
    from safe_po.api.stress import stress

    as_json = options.pop("json", False)
    result = stress(**options)
    return json.dumps(result.to_dict()) if as_json else str(result)


def _report(options: dict[str, Any]) -> str:
    from safe_po.report.comparison import compare

    runs = [each for each in options["runs"] if not is_controller(each)]
    if controllers := list(filter(is_controller, options["runs"])):
        from safe_po.api.controllers import beside

        runs += beside(runs, controllers, Path(options["out"]))
    comparison = compare(runs)
    return f"{comparison}\n\nReport: {comparison.save(options['out']).absolute()}"


def _video(options: dict[str, Any]) -> str:
    from safe_po.api.video import record_video

    return f"Video: {record_video(**options)}"


def _solve(options: dict[str, Any]) -> str:
    from safe_po.api.solve import solve

    return str(solve(**options))


def _list(options: dict[str, Any]) -> str:
    from safe_po.cli.listing import listing

    return listing()


def _set_up(options: dict[str, Any]) -> str:
    from safe_po_envs.bridge import install

    try:
        state = "is set up" if install.install(options.get("python")) else "was already set up"
    except install.SetupError as error:
        raise InputError(str(error)) from error
    except install.BridgeError as error:
        raise SafePOError(str(error)) from error
    except OSError as error:
        raise SafePOError(
            f"Cannot set up {install.folder()}: {error}. Set SAFE_PO_HOME elsewhere."
        ) from error
    example = "safe-po train --algo cpo --env SafetyPointGoal1-v0"
    return f"Safety-Gymnasium {state} in {install.folder()}\nTry: {example}"


def _print_result(result: object) -> None:
    try:
        print(result, flush=True)
    except BrokenPipeError:  # as when `head` has read enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or the flush at exit fails too


def _cause_of(error: Exception) -> Exception:
    """An error that we did not foresee may come of an old library."""
    from safe_po.system.requirements import outdated_libraries

    if isinstance(error, MemoryError):
        return SafePOError("The memory ran out. Use fewer environments, or a smaller --batch-size.")
    return outdated_libraries() or error


def _explain(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted."
    if isinstance(error, SafePOError):
        return f"error: {error}"
    return f"error: unexpected {type(error).__name__}: {error}. Run again with --debug for the traceback."


@contextmanager
def _stdout_kept_for_results() -> Iterator[None]:
    """Send whatever a user's code prints to stderr, from Python or from C."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


@contextmanager
def _plain_warnings() -> Iterator[None]:
    usual = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if issubclass(category, SafePOWarning):
            print(f"warning: {message}", file=sys.stderr)
        else:
            usual(message, category, *place, **more)

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield


@contextmanager
def _sigterm_interrupts() -> Iterator[None]:
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, usual)
