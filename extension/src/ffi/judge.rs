//! The shim's calls into Rust. Whatever goes wrong in one, a panic too, is answered with a refusal.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use qod_policy::surface::{self, Class};
use qod_policy::{ColumnRule, Listing, Name, SESSION_FUNCTIONS, Shown};

use super::shim::qod_part::*;
use super::shim::*;
use super::{Context, borrow, lend, question};
use crate::functions::Procedure;
use crate::gates::{Answer, Asker, Guard};

pub(super) const JUDGE: qod_judge = qod_judge {
    ask: Some(ask),
    release_guard: Some(release_guard),
    classify: Some(classify),
    call: Some(call),
    release_procedure: Some(release_procedure),
};

type Add<'a> = &'a dyn Fn(qod_part, &str);

pub(super) fn reply(answer: *mut qod_answer, body: impl FnOnce(Add<'_>) -> Result<(), String>) {
    // SAFETY: the shim's answer outlives the call that it was passed to, and copies the text.
    let add = |part, text: &str| unsafe { qod_answer_add(answer, part, lend(text)) };
    match catch_unwind(AssertUnwindSafe(|| body(&add))) {
        Ok(Ok(())) => {}
        Ok(Err(refusal)) => add(QOD_REFUSAL, &refusal),
        Err(_) => add(QOD_REFUSAL, "access denied: qod failed while deciding"),
    }
}

unsafe extern "C" fn ask(guard: *const c_void, asked: *const qod_question, answer: *mut qod_answer) {
    // SAFETY: the shim holds a count on the guard, and its question and words outlive the call.
    let (guard, asked, words) =
        unsafe { (&*guard.cast::<Guard>(), &*asked, borrow((*asked).words, (*asked).word_count)) };
    reply(answer, |add| {
        let question = words.ok().and_then(|words| question::read(asked, &words));
        let asker = match asked.asker {
            qod_asker::QOD_FOR_USER => Asker::User,
            qod_asker::QOD_FOR_POLICY => Asker::Policy,
            qod_asker::QOD_FOR_STORED_SQL => Asker::StoredSql,
            qod_asker::QOD_FOR_PROBE => Asker::Probe,
        };
        match guard.answer(question, asker).map_err(|failure| failure.message)? {
            Answer::Yes => {}
            Answer::Restricted => add(QOD_RESTRICTED, ""),
            Answer::ChangedAccess => [QOD_RESTRICTED, QOD_CHANGED_ACCESS].into_iter().for_each(|part| add(part, "")),
            Answer::Texts(texts) => texts.iter().for_each(|text| add(QOD_TEXT, text)),
            Answer::Row(shown, oids) => {
                match shown {
                    Shown::No => add(QOD_HIDE, ""),
                    Shown::DependsOnTable => add(QOD_ASK_OF_TABLE, ""),
                    Shown::Without(columns) => columns.iter().for_each(|column| add(QOD_PRIVATE_COLUMN, column)),
                    Shown::View { without, if_it_names_hidden } => {
                        without.iter().for_each(|column| add(QOD_PRIVATE_COLUMN, column));
                        if_it_names_hidden.iter().for_each(|column| add(QOD_IF_VIEW_READS_HIDDEN, column));
                    }
                }
                for (column, oid) in oids {
                    add(QOD_OID_COLUMN, column);
                    add(QOD_OID, &oid.to_string());
                }
            }
            Answer::Protection(protection) => {
                for (group, filters) in protection.filters.iter().enumerate() {
                    for filter in filters {
                        add(QOD_FILTER, &filter.sql);
                        add(QOD_FILTER_QUALIFIER, filter.qualifier.as_ref().map_or("", Name::as_str));
                        add(QOD_FILTER_GROUP, &group.to_string());
                    }
                }
                protection.values.iter().for_each(|value| add(QOD_VALUE, value));
                for (column, alias) in &protection.column_aliases {
                    add(QOD_ALIASED_COLUMN, column.as_str());
                    add(QOD_COLUMN_ALIAS, alias.as_str());
                }
                for (column, rule) in &protection.columns {
                    match rule {
                        ColumnRule::Withhold => add(QOD_WITHHELD_COLUMN, column.as_str()),
                        ColumnRule::Mask(mask) => {
                            add(QOD_MASKED_COLUMN, column.as_str());
                            add(QOD_MASK, &mask.sql);
                            add(QOD_MASK_QUALIFIER, mask.qualifier.as_ref().map_or("", Name::as_str));
                        }
                    }
                }
            }
        }
        Ok(())
    });
}

unsafe extern "C" fn classify(kind: qod_kind, name: qod_text, answer: *mut qod_answer) {
    // SAFETY: the name outlives the call.
    let name = unsafe { borrow(&name, 1) }.unwrap_or_default().concat();
    reply(answer, |add| {
        match question::engine_kind(kind).and_then(|kind| surface::classify(kind, &name)) {
            _ if SESSION_FUNCTIONS.contains(&name.as_str()) => {}
            Some(Class::Open | Class::Changing) => add(QOD_NO_GUARD, ""),
            Some(Class::File) => add(QOD_OPENS_FILES, ""),
            Some(Class::OfTable) => add(QOD_NAMES_TABLE, ""),
            Some(Class::OfCatalog) => add(QOD_NAMES_CATALOG, ""),
            Some(Class::OfSetting) => add(QOD_NAMES_SETTING, ""),
            Some(Class::Upkeep) => add(QOD_UPKEEP, ""),
            _ => {}
        }
        if let Some(listing) = Listing::of(&name) {
            add(QOD_LISTING, "");
            listing.keys.iter().for_each(|column| add(QOD_KEY_COLUMN, column));
        }
        Ok(())
    });
}

unsafe extern "C" fn call(
    procedure: *const c_void,
    context: *mut qod_context,
    arguments: *const qod_text,
    count: usize,
    rows: *mut qod_answer,
) {
    // SAFETY: the shim owns the procedure, and its arguments outlive the call.
    let (procedure, arguments) = unsafe { (&*procedure.cast::<Procedure>(), borrow(arguments, count)) };
    reply(rows, |add| {
        let arguments = arguments.map_err(|error| error.to_string())?;
        for cell in (procedure.body)(Context(context, PhantomData), &arguments)?.into_iter().flatten() {
            add(if cell.is_some() { QOD_TEXT } else { QOD_NULL }, &cell.unwrap_or_default());
        }
        Ok(())
    });
}

unsafe extern "C" fn release_guard(guard: *const c_void) {
    // SAFETY: it came from `Arc::into_raw`, and the shim is done with it.
    drop(unsafe { Arc::from_raw(guard.cast::<Guard>()) });
}

unsafe extern "C" fn release_procedure(procedure: *const c_void) {
    // SAFETY: it came from `Box::into_raw`, and the shim is done with it.
    drop(unsafe { Box::from_raw(procedure.cast::<Procedure>().cast_mut()) });
}
