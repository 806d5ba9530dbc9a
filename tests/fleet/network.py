"""TCP relays on loopback: the wires between hosts, which can be cut, and a load balancer."""

import contextlib
import itertools
import socket
import threading

import psutil

from harness import free_port

LOOKUPS = 5


class Network:
    def __init__(self):
        self.hosts, self.cut_off, self.sockets = [], set(), []
        self.changed = threading.Condition()

    def relay(self, address, to=None):
        """A port through which hosts reach `address`. `to` is the host that is there."""
        return self._listen([address], lambda near: {self._caller(near), to})

    def balancer(self, *addresses):
        """A port that passes each client to the next of `addresses`."""
        return self._listen(addresses, lambda _: set())

    @contextlib.contextmanager
    def without(self, host):
        """No byte reaches or leaves `host`, and no connection closes, as when a cable is pulled."""
        self.cut_off.add(host)
        try:
            yield
        finally:
            with self.changed:
                self.cut_off.discard(host)
                self.changed.notify_all()

    def close(self):
        for each in self.sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _listen(self, addresses, find_ends):
        listener = socket.create_server(("127.0.0.1", free_port()))
        self.sockets.append(listener)
        threading.Thread(target=self._accept, args=(listener, addresses, find_ends), daemon=True).start()
        return listener.getsockname()[1]

    def _accept(self, listener, addresses, find_ends):
        with contextlib.suppress(OSError):
            for address in itertools.cycle(addresses):
                near, _ = listener.accept()
                threading.Thread(target=self._carry, args=(near, address, find_ends), daemon=True).start()

    def _caller(self, near):
        """The host that has dialled. A connection of unknown origin is closed, since it would survive a cut."""
        addresses = (near.getpeername(), near.getsockname())
        # Linux can skip a socket while its list of them changes.
        for host in self.hosts * LOOKUPS:
            # One that is yet to start has no process.
            with contextlib.suppress(psutil.Error, AttributeError):
                sockets = psutil.Process(host.process.pid).net_connections("tcp4")
                if any((it.laddr, it.raddr) == addresses for it in sockets):
                    return host
        raise ConnectionAbortedError

    def _carry(self, near, address, find_ends):
        with near, contextlib.suppress(OSError), socket.create_connection(address) as far:
            ends = find_ends(near)
            back = threading.Thread(target=self._pump, args=(far, near, ends), daemon=True)
            back.start()
            self._pump(near, far, ends)
            back.join()

    def _pump(self, source, sink, ends):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                data = source.recv(1 << 16)
                with self.changed:
                    self.changed.wait_for(lambda: not ends & self.cut_off)
                if not data:
                    break
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
