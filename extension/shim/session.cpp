// A confined connection's session: turns DuckDB's objects into questions for Rust.
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/table_catalog_entry.hpp"
#include "duckdb/catalog/catalog_search_path.hpp"
#include "duckdb/common/enum_util.hpp"
#include "duckdb/main/capi/capi_internal.hpp"
#include "duckdb/main/client_data.hpp"
#include "duckdb/planner/binder.hpp"
#include "references.hpp"
#include "tokens.hpp"

using namespace qod;

bool qod_answer::Has(qod_part part) const {
	return std::any_of(parts.begin(), parts.end(), [&](auto &found) { return found.first == part; });
}

vector<string> qod_answer::All(qod_part part) const {
	vector<string> texts;
	for (auto &found : parts) {
		if (found.first == part) {
			texts.push_back(found.second);
		}
	}
	return texts;
}

namespace qod {

qod_judge judge;

Session::Session(ClientContext &context, const void *guard, bool standalone)
    : context(context), guard(guard), standalone(standalone),
      home_schema(ClientData::Get(context).catalog_search_path->GetDefault().schema) {
}

Session::~Session() {
	judge.release_guard(guard);
}

shared_ptr<Session> Session::Of(ClientContext &context) {
	return loading_source ? nullptr : context.registered_state->Get<Session>(KEY);
}

static Answer Consult(const void *guard, qod_question question, const Words &words) {
	auto lent = Lend(words);
	question.words = lent.data();
	question.word_count = lent.size();
	Answer answer;
	judge.ask(guard, &question, &answer);
	return answer;
}

static Answer ThrowIfRefused(Answer answer) {
	for (auto &refusal : answer.All(QOD_REFUSAL)) {
		throw PermissionException(refusal);
	}
	return answer;
}

Answer Session::Ask(qod_topic topic, qod_kind kind, qod_use use, const Words &words) const {
	return ThrowIfRefused(Consult(guard, {topic, kind, use, asker, nullptr, 0}, words));
}

void Session::RequireForStoredSQL(qod_topic topic, qod_kind kind, const Words &name) const {
	ThrowIfRefused(Consult(guard, {topic, kind, QOD_READ, QOD_FOR_STORED_SQL, nullptr, 0}, name));
}

Answer Session::Ask(qod_topic topic, const Words &words) const {
	return Ask(topic, QOD_NO_KIND, QOD_DESCRIBE, words);
}

void Session::Require(qod_kind kind, const string &name) const {
	Ask(QOD_ENGINE, kind, QOD_READ, {name});
}

static qod_kind KindOf(CatalogType type, bool built_in) {
	switch (type) {
	case CatalogType::SCHEMA_ENTRY:
		return QOD_SCHEMA;
	case CatalogType::TABLE_ENTRY:
		return QOD_TABLE;
	case CatalogType::VIEW_ENTRY:
		return QOD_VIEW;
	case CatalogType::SEQUENCE_ENTRY:
		return QOD_SEQUENCE;
	case CatalogType::TYPE_ENTRY:
		return QOD_TYPE;
	case CatalogType::MACRO_ENTRY:
	case CatalogType::TABLE_MACRO_ENTRY:
		return built_in ? QOD_BUILT_IN_MACRO : QOD_MACRO;
	case CatalogType::SCALAR_FUNCTION_ENTRY:
		return QOD_SCALAR;
	case CatalogType::AGGREGATE_FUNCTION_ENTRY:
		return QOD_AGGREGATE;
	case CatalogType::TABLE_FUNCTION_ENTRY:
		return QOD_TABLE_FUNCTION;
	default:
		return QOD_NO_KIND;
	}
}

void Session::Require(CatalogEntry &entry, qod_use use) {
	auto kind = KindOf(entry.type, entry.ParentCatalog().IsSystemCatalog());
	auto is_function =
	    kind == QOD_SCALAR || kind == QOD_AGGREGATE || kind == QOD_BUILT_IN_MACRO || kind == QOD_TABLE_FUNCTION;
	if (is_function) {
		Require(kind, entry.name);
	} else if (kind == QOD_TYPE && entry.internal) { // each catalog repeats the built-in types
		Ask(QOD_OBJECT, kind, use, {SYSTEM_CATALOG, DEFAULT_SCHEMA, entry.name});
	} else {
		Require(kind, use, NameOf(entry));
	}
	if ((kind == QOD_TABLE || kind == QOD_VIEW) && asker != QOD_FOR_POLICY && depth > 0) {
		RequireTodaysName(*this, entry);
	}
	if (kind == QOD_TABLE && restricted && asker == QOD_FOR_USER && depth > 0) {
		auto &table = entry.Cast<TableCatalogEntry>();
		if (use == QOD_ALTER) {
			Ask(QOD_REDEFINE, {Identify(*this, table, QOD_ALTER)});
		}
		for (auto &column : table.GetColumns().Logical()) {
			if (HasDefault(column)) {
				hides_defaults |= Ask(QOD_LISTED_TABLE, {"duckdb_columns", Identify(*this, table, QOD_DESCRIBE)})
				                      .Has(QOD_PRIVATE_COLUMN);
				break;
			}
		}
	}
	// A write may bind its expressions along the session's path.
	if (kind == QOD_TABLE && (use == QOD_WRITE || updates) && !entry.temporary &&
	    !ExpressionsOf(entry.Cast<TableCatalogEntry>()).empty()) {
		stored_code.all.insert(entry);
	}
	// `x.upper()` finds such a macro in a schema `x` before it takes `x` for a column, so only its whole name will do.
	auto is_stored_macro = kind == QOD_MACRO && !entry.internal;
	auto is_stored_type = kind == QOD_TYPE && !entry.internal && !entry.temporary;
	if ((is_stored_type || is_stored_macro) && use == QOD_DESCRIBE && IsBuiltInName(context, entry.type, entry.name) &&
	    !NamesInFull(entry)) {
		Ask(QOD_SHADOW, kind, use, NameOf(entry));
	}
}

void Session::Require(qod_kind kind, qod_use use, const Words &object) {
	auto policies = Ask(QOD_OBJECT, kind, use, object).All(QOD_TEXT);
	for (idx_t i = 0; i < policies.size(); i += 5) {
		Words input {object[0], policies[i + 3], policies[i + 4]};
		if (PolicyReads(*this, {policies[i], policies[i + 1], policies[i + 2]}, input, kind == QOD_MACRO)) {
			Ask(QOD_POLICY_INPUT, kind, use, object);
		}
	}
}

bool Session::NamesInFull(CatalogEntry &entry) {
	auto &named = stored_code.named_in_full;
	if (asker == QOD_FOR_USER && !named.count(entry) && HasWholeName(text, NameOf(entry))) {
		named.insert(entry);
	}
	return asker == QOD_FOR_USER && named.count(entry);
}

bool Session::Sees(const Words &object, qod_kind kind) const {
	return !Consult(guard, {QOD_OBJECT, kind, QOD_DESCRIBE, QOD_FOR_PROBE, nullptr, 0}, object).Has(QOD_REFUSAL);
}

void Session::RequireFile(ClientContext &context, const string &path, qod_use use) const {
	Words words {path};
	Ask(QOD_FILE, QOD_NO_KIND, use, words);
	if (use != QOD_WRITE && FileSystem::HasGlob(path) && !FileSystem::IsRemoteFile(path)) {
		for (auto &file : FileSystem::GetFileSystem(context).GlobFiles(path, FileGlobOptions::ALLOW_EMPTY)) {
			words.push_back(file.path);
		}
		Ask(QOD_FILE, QOD_NO_KIND, use, words);
	}
}

void Session::Watch(Binder &binder, qod_use use) {
	binder.SetCatalogLookupCallback([this, use](CatalogEntry &entry) {
		auto how_found = std::exchange(last_search, {});
		// Whether a table is read or written shows only in the plan. A view or a sequence leaves no trace there.
		if (entry.type == CatalogType::VIEW_ENTRY) {
			Require(entry, use);
		} else {
			Require(entry, entry.type == CatalogType::SEQUENCE_ENTRY && use == QOD_READ ? QOD_WRITE : QOD_DESCRIBE);
		}
		if (policy && !entry.internal && entry.type != CatalogType::SCHEMA_ENTRY) {
			policy->found.insert(entry);
		}
		if (entry.internal) {
			return;
		}
		// Before the entry's own SQL is noted, which could have its name.
		auto replaces_cte = (entry.type == CatalogType::VIEW_ENTRY || entry.type == CatalogType::TABLE_ENTRY) &&
		                    IsInPlaceOfCTE(*this, NameOf(entry), entry);
		auto may_be_captured = HasCode(entry) || (entry.type == CatalogType::TABLE_ENTRY && !stored_code.all.empty());
		if (may_be_captured && !entry.ParentCatalog().IsTemporaryCatalog()) {
			RefuseCapturedName(*this, entry, how_found);
		} else if (HasCode(entry)) {
			RefuseStandIn(*this, entry);
			ReferenceList references;
			references.Add(entry);
			NoteTableNames(*this, references, false);
		}
		if (replaces_cte) {
			ThrowUnseenCTE(entry.name);
		}
	});
}

RebindQueryInfo Session::OnExecutePrepared(ClientContext &, PreparedStatementCallbackInfo &, RebindQueryInfo) {
	return RebindQueryInfo::ATTEMPT_TO_REBIND;
}

RebindQueryInfo Session::OnRebindPreparedStatement(ClientContext &, BindPreparedStatementCallbackInfo &,
                                                   RebindQueryInfo) {
	return RebindQueryInfo::ATTEMPT_TO_REBIND;
}

bool Session::CanRequestRebind() {
	retry.reset();
	return standalone;
}

// A script is parsed whole, so what follows its qod_login is not wrapped, and gate 3 refuses it. That error, like all
// else from that bind, is thrown away; the planner's next failure then hands gate 2 this copy.
RebindQueryInfo Session::OnPlanningError(ClientContext &, SQLStatement &statement, ErrorData &) {
	if (IsWrapped(statement)) {
		return RebindQueryInfo::DO_NOT_REBIND;
	}
	retry = statement.Copy();
	return RebindQueryInfo::ATTEMPT_TO_REBIND;
}

void Session::QueryBegin(ClientContext &) {
	path_before_drop.reset();
}

void Session::QueryEnd() {
	if (path_before_drop) {
		ClientData::Get(context).catalog_search_path = std::move(path_before_drop);
	}
}

bool AtBorder(qod_answer *out, const std::function<void()> &body) {
	try {
		body();
		return true;
	} catch (const std::exception &error) {
		out->parts = {{QOD_REFUSAL, ErrorData(error).Message()}};
	} catch (...) {
		out->parts = {{QOD_REFUSAL, "unknown error"}};
	}
	return false;
}

vector<qod_text> Lend(const Words &words) {
	vector<qod_text> lent;
	for (auto &word : words) {
		lent.push_back({word.data(), word.size()});
	}
	return lent;
}

Words NameOf(CatalogEntry &entry) {
	auto &catalog = entry.ParentCatalog().GetName();
	if (entry.type == CatalogType::SCHEMA_ENTRY) {
		return {catalog, entry.name, ""};
	}
	return {catalog, entry.ParentSchema().name, entry.name};
}

bool IsStoredCode(CatalogEntry &entry) {
	return entry.type != CatalogType::TABLE_ENTRY && HasCode(entry) && !entry.internal &&
	       !entry.ParentCatalog().IsTemporaryCatalog();
}

Words With(Words words, string last) {
	words.push_back(std::move(last));
	return words;
}

string NameOf(StatementType type) {
	return StringUtil::Replace(EnumUtil::ToString(type), "_STATEMENT", "");
}

string NameOf(LogicalOperatorType type) {
	return StringUtil::Replace(EnumUtil::ToString(type), "LOGICAL_", "");
}

} // namespace qod

void qod_answer_add(qod_answer *answer, qod_part part, qod_text text) {
	answer->parts.emplace_back(part, Text(text));
}

size_t qod_answer_size(const qod_answer *answer) {
	return answer->parts.size();
}

qod_text qod_answer_text(const qod_answer *answer, size_t index) {
	auto &text = answer->parts[index].second;
	return {text.data(), text.size()};
}

qod_answer *qod_answer_new() {
	return new qod_answer();
}

void qod_answer_free(qod_answer *answer) {
	delete answer;
}

qod_instance *qod_instance_of(void *database) {
	return reinterpret_cast<qod_instance *>(static_cast<DatabaseWrapper *>(database)->database->instance.get());
}

qod_context *qod_context_of(void *connection) {
	return reinterpret_cast<qod_context *>(static_cast<Connection *>(connection)->context.get());
}

qod_instance *qod_instance_of_context(qod_context *context) {
	return reinterpret_cast<qod_instance *>(Context(context).db.get());
}

bool qod_use_schema(qod_context *context, qod_text catalog, qod_text schema, qod_answer *out) {
	return AtBorder(out, [&] {
		CatalogSearchEntry place(Text(catalog), Text(schema));
		ClientData::Get(Context(context)).catalog_search_path->Set(place, CatalogSetPathType::SET_DIRECTLY);
	});
}

bool qod_confine(qod_context *context, const void *guard, bool standalone, qod_answer *out) {
	return AtBorder(out, [&] {
		auto session = make_shared_ptr<Session>(Context(context), guard, standalone);
		if (Session::Of(Context(context))) {
			throw PermissionException("access denied: this connection is already logged in");
		}
		Context(context).registered_state->Insert(Session::KEY, std::move(session));
		// Progress is measured in rows read, hidden ones too.
		ClientConfig::GetConfig(Context(context)).enable_progress_bar = false;
	});
}

const void *qod_guard_of(qod_context *context) {
	auto session = Session::Of(Context(context));
	return session ? session->guard : nullptr;
}
