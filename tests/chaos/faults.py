"""What goes wrong. Each fault lasts for a `with` block, and reaches only processes that the test has started."""

import contextlib
import signal

import psutil

from harness import wait_until


def send(processes, sent):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(sent)


def has_stopped(process):
    """A signal reaches one thread, and the others run on until that one gets a turn."""
    try:
        states = {psutil.Process(thread.id).status() for thread in process.threads()}
    except psutil.NoSuchProcess:
        return not process.is_running()
    return states <= {psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE}


@contextlib.contextmanager
def paused(*processes):
    send(processes, signal.SIGSTOP)
    try:
        wait_until(lambda: all(map(has_stopped, processes)), "them to stop")
        yield
    finally:
        send(reversed(processes), signal.SIGCONT)


@contextlib.contextmanager
def killed(server):
    """Starts it again afterwards, as systemd would: again and again, since a manager needs Postgres to start."""
    server.kill()
    try:
        yield
    finally:
        wait_until(server.start, "it to start", ignoring=AssertionError)


def itself(server):
    return psutil.Process(server.process.pid)


def postmaster(server):
    def find():
        return [child for child in itself(server).children() if child.name() == "postgres" and child.children()]

    return wait_until(find, "Postgres to run", ignoring=psutil.NoSuchProcess)[0]


@contextlib.contextmanager
def paused_postgres(server):
    parent = postmaster(server)
    with paused(parent), paused(*parent.children()):
        yield


def some_node(cluster, dice):
    living = [host for host in cluster.mortal if host.process.poll() is None]
    return dice.choice(wait_until(lambda: [node for host in living for node in host.nodes()], "a node"))


def kill_node(cluster, dice):
    send([some_node(cluster, dice)], signal.SIGKILL)
    return contextlib.nullcontext()


def pause_node(cluster, dice):
    return paused(some_node(cluster, dice))


def kill_sidecar(cluster, dice):
    return killed(dice.choice(cluster.mortal))


def pause_host(cluster, dice):
    """With its nodes or without."""
    host = dice.choice(cluster.mortal)
    return paused(itself(host), *dice.choice([host.nodes(), []]))


def pause_steady_host(cluster, _):
    return paused(itself(cluster.steady), *cluster.steady.nodes())


def kill_manager(cluster, _):
    return killed(cluster.managers[1])


def pause_manager(cluster, dice):
    return paused(itself(dice.choice(cluster.managers)))


def kill_postgres(cluster, dice):
    """All of it, the postmaster alone, or all but the postmaster."""
    parent = postmaster(cluster.keeper)
    send(dice.choice([[parent, *parent.children()], [parent], parent.children()]), signal.SIGKILL)
    return contextlib.nullcontext()


def pause_postgres(cluster, _):
    return paused_postgres(cluster.keeper)


def kill_s3(cluster, _):
    return killed(cluster.s3)


def pause_s3(cluster, _):
    return paused(itself(cluster.s3))


# Two faults of one group would have the same victim, so they never come together.
GROUPS = [
    [kill_node, pause_node],
    [kill_sidecar, pause_host, pause_steady_host],
    [kill_manager, pause_manager],
    [kill_postgres, pause_postgres],
    [kill_s3, pause_s3],
]
# By design: DuckLake can take a lost Postgres for an internal error, and a silent host's node moves.
END_THE_STEADY_NODE = {kill_postgres, pause_steady_host}


def rounds(dice):
    """For ever, faults in ones and twos. Each kind comes once before any comes again."""
    while True:
        deck = [(group, fault) for group, faults in enumerate(GROUPS) for fault in faults]
        dice.shuffle(deck)
        while deck:
            group, fault = deck.pop()
            together = [fault, deck.pop()[1]] if deck and deck[-1][0] != group else [fault]
            # A kill begins first and so ends last: its victim may need what is paused in order to start.
            yield sorted(together, key=lambda fault: fault.__name__.startswith("pause"))
