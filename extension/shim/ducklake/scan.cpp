// Corrects DuckLake's table scans: which statistics they trust, and what time travel sees inside a transaction.
#include "../vtables.hpp"
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/table_function_catalog_entry.hpp"
#include "duckdb/common/multi_file/multi_file_states.hpp"
#include "duckdb/planner/expression/bound_columnref_expression.hpp"
#include "duckdb/planner/expression/bound_constant_expression.hpp"
#include "duckdb/planner/expression/bound_reference_expression.hpp"
#include "duckdb/planner/expression_iterator.hpp"
#include "duckdb/planner/filter/conjunction_filter.hpp"
#include "duckdb/planner/filter/expression_filter.hpp"
#include "duckdb/planner/filter/optional_filter.hpp"
#include "duckdb/planner/tableref/bound_at_clause.hpp"
#include "duckdb/transaction/meta_transaction.hpp"
#include "ducklake.hpp"

namespace qod {

namespace {

// DuckLake builds its scan from parquet_scan each time that it binds one, on any thread.
table_function_bind_t bind_scan;
table_function_init_global_t start_file_scan;
std::atomic<table_statistics_t> get_statistics;
std::atomic<table_function_get_partition_stats_t> get_partition_stats;
std::atomic<table_function_pushdown_complex_filter_t> push_down;
std::atomic<table_function_init_global_t> start_scan;
// DuckLake binds a scan before it returns it to be marked.
thread_local bool binds_time_travel = false;

// Whether DuckLake's least and greatest values of a type are complete, and survive being kept as text. A float's leave
// out NaN and the infinities, and are compared with a constant that has become a decimal.
bool HasExactBounds(const LogicalType &type) {
	switch (type.id()) {
	case LogicalTypeId::HUGEINT:
	case LogicalTypeId::UHUGEINT:
		return false;
	case LogicalTypeId::BOOLEAN:
	case LogicalTypeId::DECIMAL:
	case LogicalTypeId::DATE:
	case LogicalTypeId::TIME:
	case LogicalTypeId::TIMESTAMP:
	case LogicalTypeId::TIMESTAMP_SEC:
	case LogicalTypeId::TIMESTAMP_MS:
	case LogicalTypeId::TIMESTAMP_NS:
	case LogicalTypeId::TIMESTAMP_TZ:
	case LogicalTypeId::UUID:
		return true;
	default:
		return type.IsIntegral();
	}
}

// A file's bounds on text are right, but a table's may lack those of a file that had none. DuckLake caches a table's
// statistics until it next writes a file, so after an ALTER … TYPE they are of the old type.
unique_ptr<BaseStatistics> IfExact(unique_ptr<BaseStatistics> statistics, const LogicalType &column) {
	return statistics && statistics->GetType() == column && HasExactBounds(column) ? std::move(statistics) : nullptr;
}

LogicalType TypeOf(const vector<LogicalType> &columns, column_t column) {
	return column < columns.size() ? columns[column] : LogicalType(LogicalType::SQLNULL);
}

unique_ptr<BaseStatistics> GetStatistics(ClientContext &context, const FunctionData *data, column_t column) {
	return IfExact(get_statistics.load()(context, data, column), TypeOf(data->Cast<MultiFileBindData>().types, column));
}

// What min() and max() are answered from.
struct ExactRowGroup : PartitionRowGroup {
	ExactRowGroup(shared_ptr<PartitionRowGroup> inner, vector<LogicalType> types)
	    : inner(std::move(inner)), types(std::move(types)) {
	}
	unique_ptr<BaseStatistics> GetColumnStatistics(const StorageIndex &column) override {
		return IfExact(inner->GetColumnStatistics(column), TypeOf(types, column.GetPrimaryIndex()));
	}
	bool MinMaxIsExact(const BaseStatistics &statistics, const StorageIndex &column) override {
		return inner->MinMaxIsExact(statistics, column);
	}
	shared_ptr<PartitionRowGroup> inner;
	vector<LogicalType> types;
};

vector<PartitionStatistics> GetPartitionStats(ClientContext &context, GetPartitionStatsInput &input) {
	auto partitions = get_partition_stats.load()(context, input);
	auto &types = input.bind_data->Cast<MultiFileBindData>().types;
	for (auto &partition : partitions) {
		if (partition.partition_row_group) {
			partition.partition_row_group = make_shared_ptr<ExactRowGroup>(partition.partition_row_group, types);
		}
	}
	return partitions;
}

// DuckLake picks files with SQL that quotes the condition's constants. A condition that it is not shown still applies
// to the rows, and to Parquet's own statistics.
bool CanPruneFiles(const LogicalType &column, const std::function<string()> &condition) {
	if (column.id() != LogicalTypeId::VARCHAR) {
		return HasExactBounds(column);
	}
	// A filter's text spells a lone NUL as a call.
	auto text = StringUtil::Replace(condition(), "chr(0)", string(1, '\0'));
	return FindPlaceholder(text) == string::npos && text.find('\0') == string::npos;
}

// The text of a whole comparison would end at a constant's NUL.
string Constants(const Expression &condition) {
	string text;
	ExpressionIterator::VisitExpression<BoundConstantExpression>(
	    condition, [&](auto &constant) { text += constant.value.ToString() + " "; });
	return text;
}

void PushDown(ClientContext &context, LogicalGet &get, FunctionData *data, vector<unique_ptr<Expression>> &conditions) {
	vector<unique_ptr<Expression>> shown;
	for (auto &condition : conditions) {
		auto prunes = true;
		ExpressionIterator::VisitExpression<BoundColumnRefExpression>(*condition, [&](auto &column) {
			prunes = prunes && CanPruneFiles(column.return_type, [&] { return Constants(*condition); });
		});
		if (prunes) {
			shown.push_back(condition->Copy());
		}
	}
	push_down.load()(context, get, data, shown);
}

// A file from before an ALTER … TYPE has the old type, and DuckDB would cast a filter's constants to that, rounding
// them. It casts the file's values instead if any part of the filter is an expression, so this has one. Each file's
// reader runs a copy, which does not.
struct UncastableFilter : ConjunctionAndFilter {
	explicit UncastableFilter(const TableFilter &filter) {
		child_filters.push_back(make_uniq<ExpressionFilter>(make_uniq<BoundConstantExpression>(Value::BOOLEAN(true))));
		child_filters.push_back(filter.Copy());
	}
	unique_ptr<TableFilter> Copy() const override {
		return child_filters[1]->Copy();
	}
};

bool IsTopN(const TableFilter &filter) {
	auto child = filter.filter_type == TableFilterType::OPTIONAL_FILTER
	                 ? filter.Cast<OptionalFilter>().child_filter.get()
	                 : nullptr;
	return child && child->filter_type == TableFilterType::DYNAMIC_FILTER;
}

// Parquet's reader looks a BLOB up in a Bloom filter by its escaped text, and so skips rows that match. It looks up no
// expression, and nothing for an optional filter.
bool MisreadsBloomFilter(const TableFilter &filter, const LogicalType &type) {
	return type.id() == LogicalTypeId::BLOB && filter.filter_type != TableFilterType::OPTIONAL_FILTER;
}

unique_ptr<TableFilter> AsExpression(const TableFilter &filter, const LogicalType &type) {
	return make_uniq<ExpressionFilter>(filter.ToExpression(BoundReferenceExpression(type, 0)));
}

unique_ptr<TableFilter> ForRows(const TableFilter &filter, const LogicalType &type) {
	return MisreadsBloomFilter(filter, type) ? AsExpression(filter, type) : make_uniq<UncastableFilter>(filter);
}

// Keeps a scan's filters alive, in a place that DuckLake and Parquet leave empty.
struct RowFilters : MultiFileReaderGlobalState {
	RowFilters() : MultiFileReaderGlobalState({}, nullptr) {
	}
	TableFilterSet filters;
};

// Any Parquet scan, DuckLake's among them.
unique_ptr<GlobalTableFunctionState> StartFileScan(ClientContext &context, TableFunctionInitInput &input) {
	auto &types = input.bind_data->Cast<MultiFileBindData>().types;
	auto is_misread = [&](auto &entry) {
		return MisreadsBloomFilter(*entry.second, TypeOf(types, input.column_ids[entry.first]));
	};
	if (!input.filters || std::none_of(input.filters->filters.begin(), input.filters->filters.end(), is_misread)) {
		return start_file_scan(context, input);
	}
	auto rows = make_uniq<RowFilters>();
	for (auto &entry : input.filters->filters) {
		auto &filter = *entry.second;
		auto type = TypeOf(types, input.column_ids[entry.first]);
		rows->filters.filters.emplace(entry.first, is_misread(entry) ? AsExpression(filter, type) : filter.Copy());
	}
	auto corrected = input;
	corrected.filters = rows->filters;
	auto state = start_file_scan(context, corrected);
	state->Cast<MultiFileGlobalState>().multi_file_reader_state = std::move(rows);
	return state;
}

unique_ptr<GlobalTableFunctionState> StartScan(ClientContext &context, TableFunctionInitInput &input) {
	if (!input.filters) {
		return start_scan.load()(context, input);
	}
	auto &types = input.bind_data->Cast<MultiFileBindData>().types;
	TableFilterSet shown;
	auto rows = make_uniq<RowFilters>();
	for (auto &entry : input.filters->filters) {
		auto &filter = *entry.second;
		auto type = TypeOf(types, input.column_ids[entry.first]);
		if (CanPruneFiles(type, [&] { return filter.ToString(""); })) {
			shown.filters.emplace(entry.first, filter.Copy());
		}
		// DuckLake skips files for an ORDER BY with a LIMIT only if it finds that filter unwrapped.
		auto stays =
		    IsTopN(filter) && (type.id() == LogicalTypeId::VARCHAR || (type.IsIntegral() && HasExactBounds(type)));
		rows->filters.filters.emplace(entry.first, stays ? filter.Copy() : ForRows(filter, type));
	}
	auto pruning = input;
	pruning.filters = shown;
	auto state = start_scan.load()(context, pruning);
	state->Cast<MultiFileGlobalState>().filters = rows->filters;
	state->Cast<MultiFileGlobalState>().multi_file_reader_state = std::move(rows);
	return state;
}

// DuckLake applies a transaction's own inserts and deletes to every snapshot that it reads. So once a transaction has
// written, the past is read through a second one that writes nothing.
struct ReadOnlyTransaction : ClientContextState {
	ClientContext &Open(ClientContext &user) {
		if (!connection) {
			connection = make_uniq<Connection>(*user.db);
			connection->context->transaction.SetAutoCommit(false);
		}
		return *connection->context;
	}
	void TransactionCommit(MetaTransaction &, ClientContext &) override {
		connection.reset();
	}
	void TransactionRollback(MetaTransaction &, ClientContext &) override {
		connection.reset();
	}
	unique_ptr<Connection> connection;
};

unique_ptr<FunctionData> BindWithoutOwnChanges(ClientContext &context, TableFunction &function) {
	auto &scan = static_cast<DuckLakeScan &>(*function.function_info);
	auto &reader = context.registered_state->GetOrCreate<ReadOnlyTransaction>("qod_time_travel")->Open(context);
	BoundAtClause version("VERSION", Value::UBIGINT(scan.snapshot_id));
	EntryLookupInfo lookup(CatalogType::TABLE_ENTRY, scan.table->name, version, QueryErrorContext());
	// For a table that the transaction has altered or replaced, DuckLake has found that one instead of the old.
	auto committed =
	    scan.table->catalog.GetEntry(reader, scan.table->schema.name, lookup, OnEntryNotFound::RETURN_NULL);
	if (committed.get() != scan.table) {
		throw BinderException("The past of table %s cannot be read in the transaction that alters or replaces it: read "
		                      "it before that, or after the commit",
		                      scan.table->name);
	}
	unique_ptr<FunctionData> data;
	function = scan.table->GetScanFunction(reader, data, lookup);
	return data;
}

unique_ptr<FunctionData> BindScan(ClientContext &context, TableFunctionBindInput &input, vector<LogicalType> &types,
                                  vector<string> &names) {
	auto &function = input.table_function;
	if (function.name != "ducklake_scan" || !function.function_info) {
		return bind_scan(context, input, types, names);
	}
	if (binds_time_travel) {
		if (MetaTransaction::Get(context).ModifiedDatabase()) {
			return BindWithoutOwnChanges(context, function);
		}
		// A table's statistics are today's, and a copy of the scan would be of today's table of that name.
		function.statistics = nullptr;
		function.verify_serialization = false;
		function.serialize = [](Serializer &, const optional_ptr<FunctionData>, const TableFunction &) {
			throw NotImplementedException("A scan of an earlier snapshot cannot be copied");
		};
	}
	Hook(function.statistics, get_statistics, GetStatistics);
	Hook(function.get_partition_stats, get_partition_stats, GetPartitionStats);
	Hook(function.pushdown_complex_filter, push_down, PushDown);
	Hook(function.init_global, start_scan, StartScan);
	return bind_scan(context, input, types, names);
}

} // namespace

void MarkTimeTravel(TableCatalogEntry &any) {
	TableFunction (TableCatalogEntry::*method)(ClientContext &, unique_ptr<FunctionData> &, const EntryLookupInfo &) =
	    &TableCatalogEntry::GetScanFunction;
	auto hook = [](auto get, TableCatalogEntry *table, ClientContext &context, unique_ptr<FunctionData> &data,
	               const EntryLookupInfo &lookup) {
		Scoped<bool> marking(binds_time_travel, !!lookup.GetAtClause());
		auto function = get(table, context, data, lookup);
		if (binds_time_travel) {
			static_cast<DuckLakeScan &>(*function.function_info).next_catalog_id = 0;
		}
		return function;
	};
	InterceptVirtual(any, method, hook);
}

void HookScans(DatabaseInstance &instance) {
	for (auto name : {"parquet_scan", "read_parquet"}) {
		if (auto entry = SystemEntry<TableFunctionCatalogEntry>(instance, name)) {
			for (auto &overload : entry->functions.functions) {
				Hook(overload.init_global, start_file_scan, StartFileScan);
			}
		}
	}
	// The optimizer binds its copies of a scan through the second.
	for (auto name : {"parquet_scan", "ducklake_scan"}) {
		if (auto entry = SystemEntry<TableFunctionCatalogEntry>(instance, name)) {
			Hook(entry->functions.functions[0].bind, bind_scan, BindScan);
		}
	}
}

} // namespace qod
