// Gate 3: reports every operator, table and file of the bound plan, then has the policies put in.
#include "duckdb/common/type_visitor.hpp"
#include "duckdb/planner/binder.hpp"
#include "duckdb/planner/expression/bound_constant_expression.hpp"
#include "duckdb/planner/expression/bound_subquery_expression.hpp"
#include "duckdb/planner/expression_iterator.hpp"
#include "duckdb/planner/logical_operator_visitor.hpp"
#include "duckdb/planner/operator/logical_column_data_get.hpp"
#include "duckdb/planner/operator/logical_copy_to_file.hpp"
#include "duckdb/planner/operator/logical_delete.hpp"
#include "duckdb/planner/operator/logical_dependent_join.hpp"
#include "duckdb/planner/operator/logical_insert.hpp"
#include "duckdb/planner/operator/logical_merge_into.hpp"
#include "duckdb/planner/operator/logical_set.hpp"
#include "duckdb/planner/operator/logical_update.hpp"
#include "ducklake/ducklake.hpp"
#include "protect.hpp"
#include "references.hpp"

namespace qod {

namespace {

// Grants go by today's names, and time travel by those of its day. With no ids, so do the policies on columns.
bool StillHasItsName(ClientContext &context, CatalogEntry &entry) {
	auto &catalog = entry.ParentCatalog();
	if (!catalog.SupportsTimeTravel()) {
		return true;
	}
	EntryLookupInfo lookup(CatalogType::TABLE_ENTRY, entry.name);
	auto today = catalog.GetEntry(context, entry.ParentSchema().name, lookup, OnEntryNotFound::RETURN_NULL);
	if (!today || today->type != entry.type) {
		return false;
	}
	if (entry.type == CatalogType::VIEW_ENTRY) { // one that is made anew with the same SQL is as good
		return today.get() == &entry || today->ToSQL() == entry.ToSQL();
	}
	if (IsDuckLake(catalog)) {
		return static_cast<DuckLakeTable &>(*today).table_id == static_cast<DuckLakeTable &>(entry).table_id;
	}
	return today->Cast<TableCatalogEntry>().GetColumns().GetColumnNames() ==
	       entry.Cast<TableCatalogEntry>().GetColumns().GetColumnNames();
}

// Whether SQL could make something else of a value of one type than of the other. Only the fields that both have count.
bool IsOtherType(const LogicalType &then, const LogicalType &now) {
	if (then.id() == LogicalTypeId::STRUCT && now.id() == LogicalTypeId::STRUCT) {
		for (auto &[name, type] : StructType::GetChildTypes(then)) {
			for (auto &today : StructType::GetChildTypes(now)) {
				if (today.first == name && IsOtherType(type, today.second)) {
					return true;
				}
			}
		}
		return false;
	}
	if (then.InternalType() == PhysicalType::LIST && then.id() == now.id()) {
		return IsOtherType(ListType::GetChildType(then), ListType::GetChildType(now));
	}
	return then != now && !(then.IsIntegral() && now.IsIntegral());
}

// A policy is written for today's types, and knows a struct's fields by today's names. In a version that had others, it
// could read the wrong one, or leave a hidden value as it is.
void GuardFormerTypes(Session &session, TableCatalogEntry &table, Protection &protection) {
	auto &today = table.catalog.GetEntry<TableCatalogEntry>(session.context, table.schema.name, table.name);
	for (auto &column : table.GetColumns().Logical()) {
		auto known_as = protection.ColumnAliases({column.Name()})[0];
		auto has_fields = TypeVisitor::Contains(column.Type(), LogicalTypeId::STRUCT), is_retyped = false,
		     is_dropped = true;
		Fields then = has_fields ? NestedFields(FieldOf(table, column)) : Fields(), now;
		for (auto &each : today.GetColumns().Logical()) {
			auto is_same = FieldOf(today, each).id == FieldOf(table, column).id;
			if (is_same && has_fields) {
				now = NestedFields(FieldOf(today, each));
			}
			if (is_same || StringUtil::CIEquals(each.Name(), known_as)) {
				is_dropped = false;
				is_retyped |= IsOtherType(column.Type(), each.Type());
			}
		}
		// Nothing tells which type a dropped column had in the end.
		is_retyped |= is_dropped;
		if (!has_fields && !is_retyped) {
			continue;
		}
		auto is_read = [&](auto &policy) { return Spells(policy.sql, known_as); };
		for (auto &[masked, mask] : protection.masks) {
			if ((then != now && StringUtil::CIEquals(masked, column.Name())) ||
			    ((then != now || is_retyped) && is_read(mask))) {
				mask.sql = "NULL";
			}
		}
		for (auto &[group, filters] : protection.filters) {
			if ((is_retyped || !std::includes(now.begin(), now.end(), then.begin(), then.end())) &&
			    std::any_of(filters.begin(), filters.end(), is_read)) {
				session.Ask(QOD_FORMER_FIELDS, NameOf(table));
			}
		}
	}
}

unique_ptr<Protection> RequireTable(Session &session, const Words &table, const string &handle) {
	if (session.explaining && session.asker != QOD_FOR_POLICY) {
		session.Ask(QOD_EXPLAIN, {handle});
	}
	return make_uniq<Protection>(session, table, handle);
}

// Makes NULL the column of a table's description that has the defaults. It is the fifth, in each form of that.
void HideDefaults(Binder &binder, Plan &description) {
	constexpr idx_t DEFAULTS = 4;
	auto get = description->type == LogicalOperatorType::LOGICAL_GET ? &description->Cast<LogicalGet>() : nullptr;
	auto &index = get ? get->table_index : description->Cast<LogicalColumnDataGet>().table_index;
	auto outer_index = std::exchange(index, binder.GenerateTableIndex());
	description->ResolveOperatorTypes();
	vector<unique_ptr<Expression>> columns;
	for (auto &type : description->types) {
		auto place = columns.size();
		auto is_hidden = (get ? get->GetColumnIds()[place].GetPrimaryIndex() : place) == DEFAULTS;
		columns.push_back(is_hidden ? make_uniq<BoundConstantExpression>(Value(type)) : Refer(type, {index, place}));
	}
	Plan projection = make_uniq<LogicalProjection>(outer_index, std::move(columns));
	projection->AddChild(std::move(description));
	description = std::move(projection);
}

class Survey {
public:
	Survey(Session &session, Binder &binder) : session(session), binder(binder) {
	}

	void Visit(Plan &plan) {
		auto &op = *plan;
		if (operators.insert(static_cast<idx_t>(op.type)).second) {
			session.Require(QOD_OPERATOR, NameOf(op.type));
		}
		switch (op.type) {
		case LogicalOperatorType::LOGICAL_PREPARE:
		case LogicalOperatorType::LOGICAL_EXECUTE:
			return; // the plan beneath has been through the gates by itself
		case LogicalOperatorType::LOGICAL_GET:
			Scan(plan);
			break;
		case LogicalOperatorType::LOGICAL_CHUNK_GET: // the result of DESCRIBE, which is no more to be cached than the
		                                             // pragma's
			session.Require(QOD_TABLE_FUNCTION, "pragma_show");
			descriptions.push_back(&plan);
			break;
		case LogicalOperatorType::LOGICAL_CREATE_TABLE:
			RequireNewName(session, *op.Cast<LogicalCreateTable>().info);
			created = op.children.empty() ? nullptr : &op.Cast<LogicalCreateTable>();
			break;
		case LogicalOperatorType::LOGICAL_INSERT:
			Write(plan, op.Cast<LogicalInsert>());
			break;
		case LogicalOperatorType::LOGICAL_UPDATE:
			Write(plan, op.Cast<LogicalUpdate>());
			break;
		case LogicalOperatorType::LOGICAL_DELETE:
			Write(plan, op.Cast<LogicalDelete>());
			break;
		case LogicalOperatorType::LOGICAL_MERGE_INTO:
			Write(plan, op.Cast<LogicalMergeInto>());
			RefuseUnreadColumns(op.Cast<LogicalMergeInto>());
			break;
		case LogicalOperatorType::LOGICAL_SET:
			RefuseAmbiguousPath(session, op.Cast<LogicalSet>());
			break;
		case LogicalOperatorType::LOGICAL_COPY_TO_FILE:
			CopyTo(op.Cast<LogicalCopyToFile>());
			break;
		default:
			break;
		}
		EachExpression(op, [&](unique_ptr<Expression> &each) { Visit(*each); });
		for (auto &child : op.children) {
			Visit(child);
		}
	}

	void Protect() {
		for (idx_t i = 0; i < descriptions.size() && session.hides_defaults; i++) {
			HideDefaults(binder, *descriptions[i]);
		}
		std::function<void()> check_new_rows;
		if (write) {
			check_new_rows = PrepareWrite(session, binder, *write_protection, *written, **write, scans, references);
		}
		for (idx_t i = 0; i < scans.size(); i++) {
			ProtectScan(session, binder, *scan_protections[i], *scans[i], references);
		}
		if (write) {
			check_new_rows();
		}
		if (write && returns_rows) {
			ProtectReturning(session, binder, *write_protection, *written, *write, references);
		}
		if (created) {
			CheckCreatedRows(session, binder, *created);
		}
	}

private:
	void Visit(Expression &expression) {
		// One that is made without an offset takes that which its time zone has now.
		if (TypeVisitor::Contains(expression.return_type, LogicalTypeId::TIME_TZ)) {
			session.Require(QOD_SCALAR, "get_current_time");
		}
		switch (expression.GetExpressionClass()) {
		case ExpressionClass::BOUND_COLUMN_REF:
			if (seen.insert(&expression).second) {
				references.all.push_back(expression.Cast<BoundColumnRefExpression>());
			}
			break;
		case ExpressionClass::BOUND_SUBQUERY: // not yet a join
			if (seen.insert(&expression).second) {
				Visit(expression.Cast<BoundSubqueryExpression>().subquery.plan);
			}
			break;
		default:
			break;
		}
		ExpressionIterator::EnumerateChildren(expression, [&](Expression &child) { Visit(child); });
	}

	void Scan(Plan &plan) {
		auto &get = plan->Cast<LogicalGet>();
		auto protection = RequireScan(session, get);
		static const std::set<string> PASS_THROUGH {"postgres_execute", "postgres_query", "sqlite_query"};
		if (PASS_THROUGH.count(get.function.name)) {
			auto option = get.named_parameters.find("use_transaction");
			auto joins =
			    option == get.named_parameters.end() || Value::NotDistinctFrom(option->second, Value::BOOLEAN(true));
			session.Ask(QOD_PASS_THROUGH, {get.parameters.back().ToString(), joins ? "joins" : ""});
		}
		if (get.function.name == "ducklake_scan" && get.GetTable()) {
			auto &scan = static_cast<DuckLakeScan &>(*get.function.function_info);
			session.Ask(QOD_SNAPSHOT, {to_string(scan.snapshot_id)});
			if (get.GetTable() == inserted_into && !scan.IsTimeTravel()) {
				ReportReadForWrite(session, binder.context, *inserted_into);
			}
		} else if (get.function.name == "pragma_table_info" || get.function.name == "pragma_show") {
			if (!get.GetColumnIds().empty()) {
				descriptions.push_back(&plan);
			}
		}
		if (protection && !protection->IsEmpty()) {
			scans.push_back(&plan);
			scan_protections.push_back(std::move(protection));
		}
	}

	// DuckDB does not fetch the columns that such an update leaves, and returns whatever was in their memory.
	static void RefuseUnreadColumns(LogicalMergeInto &merge) {
		for (auto &[condition, actions] : merge.actions) {
			for (auto &action : actions) {
				if (merge.return_chunk && action->action_type == MergeActionType::MERGE_UPDATE &&
				    action->columns.size() < merge.table.GetColumns().PhysicalColumnCount()) {
					throw BinderException("DuckDB would return wrong values: with RETURNING, an UPDATE under WHEN NOT "
					                      "MATCHED BY SOURCE must assign every column");
				}
			}
		}
	}

	template <class Operator>
	void Write(Plan &plan, Operator &op) {
		session.Require(QOD_TABLE, QOD_WRITE, NameOf(op.table));
		auto protection = RequireTable(session, NameOf(op.table), Identify(session, op.table));
		RequireBoundIndexes(session, op.table);
		session.writes = true;
		session.writes_to_lake |= IsDuckLake(op.table.catalog);
		if (IsRemote(op.table.catalog)) {
			RequireRemoteWrite(session, op.table, protection->handle, op);
		}
		if (!op.table.temporary && op.type != LogicalOperatorType::LOGICAL_DELETE) {
			RequireStoredExpressions(session, binder, op.table, false);
		}
		if (op.type == LogicalOperatorType::LOGICAL_INSERT || op.type == LogicalOperatorType::LOGICAL_MERGE_INTO) {
			inserted_into = op.table;
		}
		if (protection->IsEmpty()) {
			return;
		}
		if (write) {
			throw NotImplementedException("qod: a statement can write to only one table that is under a policy");
		}
		write = &plan;
		written = op.table;
		returns_rows = op.return_chunk;
		write_protection = std::move(protection);
	}

	void CopyTo(LogicalCopyToFile &copy) {
		session.Require(QOD_COPY_FORMAT, copy.function.name);
		session.RequireFile(binder.context, copy.file_path, QOD_WRITE);
		// With several files the path is a folder, and two options make up the names in it.
		if (copy.partition_output || copy.per_thread_output || copy.rotate) {
			auto &files = FileSystem::GetFileSystem(binder.context);
			auto name = copy.filename_pattern.CreateFilename(files, "", copy.file_extension, 0);
			if (name.find("..") != string::npos) {
				session.RequireFile(binder.context, copy.file_path + "/../" + name, QOD_WRITE);
			}
		} else if (copy.use_tmp_file) { // that goes beside the file
			session.RequireFile(binder.context, StringUtil::GetFilePath(copy.file_path), QOD_WRITE);
		}
	}

	Session &session;
	Binder &binder;
	unordered_set<idx_t> operators;
	unordered_set<const Expression *> seen;
	References references;
	optional_ptr<TableCatalogEntry> inserted_into;
	optional_ptr<LogicalCreateTable> created;
	vector<Plan *> descriptions;

	// Only what is under a policy.
	vector<Plan *> scans;
	vector<unique_ptr<Protection>> scan_protections;
	Plan *write = nullptr;
	optional_ptr<TableCatalogEntry> written;
	unique_ptr<Protection> write_protection;
	bool returns_rows = false;
};

} // namespace

void RequireTodaysName(Session &session, CatalogEntry &entry) {
	Scoped<Search> apart(session.last_search, {});
	if (session.restricted && !StillHasItsName(session.context, entry)) {
		session.Ask(QOD_FORMER_NAME, NameOf(entry));
	}
}

unique_ptr<Protection> RequireScan(Session &session, LogicalGet &get) {
	Words name;
	auto table = get.GetTable();
	if (table) {
		name = NameOf(*table);
		RequireTodaysName(session, *table);
		RequireBoundIndexes(session, *table);
	} else {
		session.Require(QOD_TABLE_FUNCTION, get.function.name);
		if (get.function.name == "read_parquet" && get.parameters.size() == 1) {
			name = session.Ask(QOD_FILE_TABLE, {get.parameters[0].ToString()}).All(QOD_TEXT);
		}
	}
	if (name.empty()) {
		return nullptr;
	}
	session.Ask(QOD_OBJECT, QOD_TABLE, QOD_READ, name);
	auto protection =
	    RequireTable(session, name, table ? Identify(session, *table) : Identify(session, name, get.names));
	if (table && !protection->IsEmpty() && IsDuckLake(table->catalog) &&
	    static_cast<DuckLakeScan &>(*get.function.function_info).IsTimeTravel()) {
		GuardFormerTypes(session, *table, *protection);
		protection->snapshot = static_cast<DuckLakeScan &>(*get.function.function_info).snapshot_id;
	}
	return protection;
}

void EachExpression(LogicalOperator &op, const std::function<void(unique_ptr<Expression> &)> &visit) {
	LogicalOperatorVisitor::EnumerateExpressions(op, [&](unique_ptr<Expression> *each) { visit(*each); });
	// DuckDB's enumeration leaves this one out.
	if (op.type == LogicalOperatorType::LOGICAL_DEPENDENT_JOIN && op.Cast<LogicalDependentJoin>().join_condition) {
		visit(op.Cast<LogicalDependentJoin>().join_condition);
	}
}

void GovernPlan(Session &session, Binder &binder, Plan &plan) {
	Survey survey(session, binder);
	survey.Visit(plan);
	survey.Protect();
}

} // namespace qod
