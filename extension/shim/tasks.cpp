// Follows a connection's tasks onto DuckDB's threads.
#include "duckdb.hpp"
#include "duckdb/main/client_context_state.hpp"
#include "resources.h"

using namespace duckdb;

namespace {

struct TaskReporter : ClientContextState {
	TaskReporter(uint64_t link, qod_task_hook hook) : link(link), hook(hook) {
	}
	void OnTaskStart(ClientContext &) override {
		hook(link, true);
	}
	void OnTaskStop(ClientContext &) override {
		hook(link, false);
	}
	uint64_t link;
	qod_task_hook hook;
};

} // namespace

bool qod_hook_tasks(void *connection, uint64_t link, qod_task_hook hook) {
	try {
		auto &states = *static_cast<Connection *>(connection)->context->registered_state;
		states.GetOrCreate<TaskReporter>("qod_task_reporter", link, hook);
		return true;
	} catch (...) {
		return false;
	}
}
