import weakref
from threading import Timer

from nodecwr.data.readers.delimited import _lending


def test_reading_ends_only_once_another_thread_has_dropped_its_callback():
    with _lending() as lend:
        held = [lend(lambda: None)]
        callback = weakref.ref(held[0])
        Timer(0.05, held.clear).start()
    assert callback() is None
