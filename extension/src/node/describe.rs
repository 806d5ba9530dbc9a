//! Finds what a statement would return and which parameters it takes, and changes nothing.

use arrow::datatypes::{DataType, Field, Schema};
use qod_protocol::link::Reply;
use qod_protocol::{Failure, FailureKind};

use super::execute::shown;
use super::outbox::Outbox;
use super::results::Ask;
use super::session::Session;
use crate::ffi::engine::{Bound, Kind, Side, Statement};

impl Session {
    pub fn describe(&mut self, sql: &str, outbox: &mut Outbox) -> Result<(), Failure> {
        self.begin(true)?;
        let statements = self.engine(|connection| connection.parse(sql))?;
        self.answer_once((sql, &statements), Ask::Description, outbox, |session, outbox| {
            session.describe_script(&statements, outbox)
        })
    }

    fn describe_script(&mut self, statements: &[Statement], outbox: &mut Outbox) -> Result<(), Failure> {
        let (mut result, mut parameters) = (Schema::empty().into(), Schema::empty().into());
        if let Some(index) = shown(statements) {
            let (statement, earlier) = (statements[index], &statements[..index]);
            let bound = self.bind_after(statement, earlier, outbox)?;
            match bound {
                Some(bound) if bound.returns_rows => {
                    result = self.engine(|connection| connection.schema(Side::QOD_NODE_RESULT))?;
                }
                // Drivers take a statement with no columns for an update.
                None if statement.kind == Kind::QOD_NODE_SELECT => {
                    result = Schema::new(vec![Field::new("unknown", DataType::Utf8, true)]).into();
                }
                _ => {}
            }
            if statement.parameters > 0 {
                parameters = self.engine(|connection| connection.schema(Side::QOD_NODE_PARAMETERS))?;
            }
        }
        outbox.send(Reply::Started { class: self.tally.class, returns_rows: !result.fields().is_empty() })?;
        outbox.schema(&result)?;
        outbox.schema(&parameters)
    }

    /// Of the statements before it, only those that find a PIVOT's columns are run.
    fn bind_after(
        &mut self,
        statement: Statement,
        earlier: &[Statement],
        outbox: &mut Outbox,
    ) -> Result<Option<Bound>, Failure> {
        let mut pivots = earlier.iter().filter(|earlier| earlier.kind == Kind::QOD_NODE_PIVOT_VALUES);
        let ran = pivots.try_for_each(|pivot| self.run(*pivot, 0, None, outbox));
        let bound = ran.and_then(|()| self.bind_only(statement));
        // It may name what an earlier statement is yet to create. If not, running it will say so.
        let may_depend = earlier.iter().any(|earlier| earlier.kind == Kind::QOD_NODE_OTHER);
        match bound {
            Err(failure) if may_depend && matches!(failure.kind, FailureKind::Invalid | FailureKind::Denied) => {
                self.tally.objects = self.tally.scanned.clone().unwrap_or_default();
                Ok(None)
            }
            bound => bound,
        }
    }

    /// `None` if the columns depend on the values of parameters.
    pub fn bind_only(&mut self, statement: Statement) -> Result<Option<Bound>, Failure> {
        let (bound, _) = self.bind(|connection| connection.describe(statement, false))?;
        if bound.resolved {
            return Ok(Some(bound));
        }
        match self.bind(|connection| connection.describe(statement, true)) {
            Ok((bound, _)) => Ok(Some(bound).filter(|bound| bound.resolved)),
            Err(failure) if failure.kind == FailureKind::Invalid => Ok(None),
            Err(failure) => Err(failure),
        }
    }
}
