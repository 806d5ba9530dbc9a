// Hooks for DuckDB's virtual methods.
#pragma once

#include "gates.hpp"
#include "trampolines.hpp"

#include <sys/mman.h>
#include <unistd.h>

namespace qod {

inline std::mutex hooking;

// Intercepts `method` for the whole class of `object`, whose code may be the host's or any extension's. In the Itanium
// ABI, a pointer to a virtual method starts with its offset in the vtable.
template <class Callback, class Method, class Wrapper>
void InterceptSlot(void *object, Method method, Wrapper wrapper) {
	uintptr_t offset;
	memcpy(&offset, &method, sizeof(offset));
	auto &slot = (*static_cast<Callback **>(object))[offset / sizeof(Callback)];

	thread_local unordered_set<const void *> hooked;
	if (hooked.count(&slot)) {
		return;
	}
	std::lock_guard<std::mutex> lock(hooking);
	// The page stays writable, since it may have been so, and hold variables.
	auto page_size = NumericCast<uintptr_t>(sysconf(_SC_PAGESIZE));
	auto page = reinterpret_cast<void *>(reinterpret_cast<uintptr_t>(&slot) / page_size * page_size);
	if (mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0) {
		throw PermissionException("qod cannot hook DuckDB's classes: %s", strerror(errno));
	}
	Intercept(slot, "", wrapper);
	hooked.insert(&slot);
}

template <class Class, class Result, class... Arguments, class Wrapper>
void InterceptVirtual(Class &object, Result (Class::*method)(Arguments...), Wrapper wrapper) {
	InterceptSlot<Result (*)(Class *, Arguments...)>(&object, method, wrapper);
}

template <class Class, class Result, class Wrapper>
void InterceptVirtual(Class &object, Result (Class::*method)() const, Wrapper wrapper) {
	InterceptSlot<Result (*)(const Class *)>(&object, method, wrapper);
}

} // namespace qod
