// The columns of views. DuckDB keeps those that the last bind found, whoever's it was, and a view can make them out of
// what that user may read. So a session is told only what its own statement has bound.
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/view_catalog_entry.hpp"
#include "duckdb/common/random_engine.hpp"
#include "duckdb/common/type_visitor.hpp"
#include "duckdb/main/client_data.hpp"
#include "duckdb/parser/tableref/basetableref.hpp"
#include "duckdb/planner/binder.hpp"
#include "gates.hpp"
#include "vtables.hpp"

namespace qod {

thread_local const Session *describing_for = nullptr;

namespace {

// DuckDB prints the name of a source's type bare, whatever it holds, and tools paste a listed type into their SQL.
LogicalType WithoutStoredNames(ClientContext &context, const LogicalType &whole) {
	auto has_stored_name = [&](const LogicalType &type) {
		return type.HasAlias() && !FindBuiltIn(context, CatalogType::TYPE_ENTRY, type.GetAlias());
	};
	if (!TypeVisitor::Contains(whole, has_stored_name)) {
		return whole;
	}
	return TypeVisitor::VisitReplace(whole, [&](const LogicalType &type) {
		auto copy = type.DeepCopy();
		if (has_stored_name(type)) {
			copy.SetAlias("");
		}
		return copy;
	});
}

shared_ptr<ViewColumnInfo> ColumnsOf(Binder &binder, const Words &view) {
	BaseTableRef reference(TableDescription(view[0], view[1], view[2]));
	auto bound = binder.Bind(static_cast<TableRef &>(reference));
	for (auto &type : bound.types) {
		type = WithoutStoredNames(binder.context, type);
	}
	return make_shared_ptr<ViewColumnInfo>(ViewColumnInfo {bound.types, bound.names});
}

// A temporary macro can stand in for the function beneath a system view, so these are bound on a connection that has
// none.
shared_ptr<ViewColumnInfo> ColumnsOfSystemView(DatabaseInstance &instance, const Words &name) {
	static mutex lock;
	static std::map<Words, shared_ptr<ViewColumnInfo>> known;
	lock_guard<mutex> guard(lock);
	auto &columns = known[{name[1], name[2]}];
	if (!columns) {
		Scoped<const Session *> for_nobody(describing_for, nullptr);
		Connection own(instance);
		own.context->RunFunctionInTransaction([&] {
			try {
				columns = ColumnsOf(*Binder::CreateBinder(*own.context), {SYSTEM_CATALOG, name[1], name[2]});
			} catch (const std::exception &) { // DuckDB lists such a view with no columns too
			}
		});
	}
	return columns;
}

void HookColumns(ViewCatalogEntry &any) {
	InterceptVirtual(any, &ViewCatalogEntry::BindView,
	                 [](auto bind, ViewCatalogEntry *view, ClientContext &context, BindViewAction action) {
		                 if (!describing_for) {
			                 bind(view, context, action);
		                 } else if (!view->GetColumnInfo()) {
			                 throw BinderException("View %s cannot be described", view->name);
		                 }
	                 });
	InterceptVirtual(any, &ViewCatalogEntry::GetColumnInfo,
	                 [](auto get, const ViewCatalogEntry *view) -> shared_ptr<ViewColumnInfo> {
		                 if (!describing_for) {
			                 return get(view);
		                 }
		                 auto name = NameOf(const_cast<ViewCatalogEntry &>(*view));
		                 auto found = describing_for->view_columns.find(name);
		                 if (found != describing_for->view_columns.end()) {
			                 return found->second;
		                 }
		                 return view->internal ? ColumnsOfSystemView(*describing_for->context.db, name) : nullptr;
	                 });
}

} // namespace

void BindView(Session &session, ClientContext &context, CatalogEntry &view) {
	HookColumns(view.Cast<ViewCatalogEntry>());
	Scoped<StoredCode> by_itself(session.stored_code, {});
	Scoped<Search> apart(session.search, {}), after(session.last_search, {});
	auto binder = Binder::CreateBinder(context);
	session.Watch(*binder, QOD_DESCRIBE);
	auto columns = ColumnsOf(*binder, NameOf(view));
	session.view_columns[NameOf(view)] = columns;
}

void BindListedViews(Session &session, ClientContext &context) {
	if (session.unreadable_views) {
		return;
	}
	session.unreadable_views = make_uniq<std::set<Words>>();
	vector<reference<CatalogEntry>> views;
	for (auto &schema : Catalog::GetAllSchemas(context)) {
		schema.get().Scan(context, CatalogType::VIEW_ENTRY, [&](CatalogEntry &entry) {
			if (entry.type == CatalogType::VIEW_ENTRY) {
				HookColumns(entry.Cast<ViewCatalogEntry>());
				views.push_back(entry);
			}
		});
	}
	Scoped<qod_asker> probing(session.asker, QOD_FOR_PROBE);
	Scoped<case_insensitive_map_t<Value>> variables(ClientConfig::GetConfig(context).user_variables, {});
	Scoped<unique_ptr<RandomEngine>> generator(ClientData::Get(context).random_engine, make_uniq<RandomEngine>());
	for (auto &view : views) {
		Scoped<bool> apart(session.lists_stored_view, !view.get().temporary);
		try {
			if (!view.get().internal && session.Sees(NameOf(view))) {
				BindView(session, context, view);
			}
		} catch (const std::exception &) {
			session.unreadable_views->insert(NameOf(view));
		}
	}
}

} // namespace qod
