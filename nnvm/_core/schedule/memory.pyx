"""Lets entries whose lifetimes do not overlap share storage."""

cimport cython

EXTERNAL = -2
NO_STORAGE = -1
UNKNOWN_SIZE = -3

# A smaller array would keep a large storage from those that need it, and save little.
cdef Py_ssize_t _BORROW_FROM_BYTES = 65536


def plan_storage(
    list steps not None, list sizes not None, set results not None, dict heirs=None,
    dict lineages=None, set apart=None,
):
    """A storage id for each entry, the size of each storage, and what was overwritten in place.

    Each step has `reads`, `writes` and `reuses`, as in a schedule. `sizes` holds each entry's
    bytes. The entries in `results` outlive the run, and each fills its storage exactly.
    `heirs` has the inputs that may be overwritten, each with the one result that may end there.
    For some, `lineages` has the only entries that may do so. Those `apart` share no storage.
    """
    cdef dict last_step = dict.fromkeys(heirs or (), -1)
    cdef Py_ssize_t position
    for position, step in enumerate(steps):
        for entry in step.writes:
            last_step[entry] = position
        for entry in step.reads:
            if entry in last_step:
                last_step[entry] = position

    cdef _Pool pool = _Pool()
    cdef list storage_ids = [NO_STORAGE] * len(sizes)
    cdef dict overwritten = {}
    cdef set released = set(results)
    cdef dict heir_of_storage = {}
    for entry, heir in (heirs or {}).items():
        storage_ids[entry] = pool.take(sizes[entry], True)
        heir_of_storage[storage_ids[entry]] = heir
    cdef dict admitted = {storage_ids[entry]: line for entry, line in (lineages or {}).items()}
    for entry in apart or ():
        storage_ids[entry] = pool.take(sizes[entry], True)
    for position, step in enumerate(steps):
        for entry, lender in step.reuses:
            if last_step.get(lender) != position or lender in released:
                continue
            if storage_ids[entry] != NO_STORAGE:
                continue
            if entry not in admitted.get(storage_ids[lender], (entry,)):
                continue
            if entry in results and heir_of_storage.get(storage_ids[lender], entry) != entry:
                continue
            if entry not in results or pool.sizes[storage_ids[lender]] == sizes[entry]:
                storage_ids[entry] = storage_ids[lender]
                overwritten[entry] = lender
                released.add(lender)
        for entry in step.writes:
            if storage_ids[entry] == NO_STORAGE:
                storage_ids[entry] = pool.take(sizes[entry], entry in results)
        for entry in (*step.reads, *step.writes):
            if last_step.get(entry) == position and entry not in released:
                released.add(entry)
                if storage_ids[entry] not in heir_of_storage:
                    pool.give_back(storage_ids[entry])
    return storage_ids, pool.sizes, overwritten


@cython.final
cdef class _Pool:
    """Free storage, by the power of two of its size. Storage grows to its largest tenant."""

    cdef list sizes
    cdef dict free

    def __cinit__(self):
        self.sizes, self.free = [], {}

    cdef Py_ssize_t take(self, size, bint exact) except -1:
        cdef list candidates = self.free.get(size.bit_length())
        if not candidates and not exact and size >= _BORROW_FROM_BYTES:
            larger = [bits for bits, free in self.free.items() if free and bits > size.bit_length()]
            candidates = self.free[min(larger)] if larger else None
        if candidates and not (exact and self.sizes[candidates[-1]] > size):
            storage = candidates.pop()
            self.sizes[storage] = max(self.sizes[storage], size)
            return storage
        self.sizes.append(size)
        return len(self.sizes) - 1

    cdef give_back(self, storage):
        self.free.setdefault(self.sizes[storage].bit_length(), []).append(storage)
