//! Operators that match the rows of two inputs.

use datafusion::common::JoinType;
use datafusion::logical_expr::utils::disjunction;
use datafusion::logical_expr::{Operator as Comparison, binary_expr};
use lockstep_plan::NameIndex;

use super::prelude::*;
use crate::flows::algebra::JoinedRelation;
use crate::flows::expression::unify;

pub fn join(call: &Call) -> Result<Relation> {
    let (word, [left, right]) = (call.word("kind"), [0, 1].map(|side| call.input(side)));
    let keys = match word {
        "cross" if call.entries("on").is_empty() => Vec::new(),
        "cross" => {
            return Err(
                Error::input("a cross join has no `on`").hint("remove it, or change `kind`")
            );
        }
        _ => call.keys(1)?,
    };
    let (kind, estimate) = match word {
        "left" => (JoinType::Left, left.estimate),
        "right" => (JoinType::Right, right.estimate),
        "full" => (JoinType::Full, left.estimate.max(right.estimate)),
        "semi" => (JoinType::LeftSemi, left.estimate),
        "anti" => (JoinType::LeftAnti, left.estimate),
        "cross" => (JoinType::Inner, left.estimate.saturating_mul(right.estimate)),
        _ => (JoinType::Inner, left.estimate.max(right.estimate)),
    };
    let JoinedRelation { mut rows, right, right_order, is_matched } =
        left.join(right, kind, &keys, call.flag("nulls_equal"))?;
    rows.estimate = estimate;
    if matches!(kind, JoinType::LeftSemi | JoinType::LeftAnti) {
        return Ok(rows);
    }
    rows.order.extend(right_order);
    let suffix = call.optional("suffix").filter(|it| !it.trim().is_empty()).unwrap_or("_1");
    for NamedExpr { mut name, value, .. } in right.iter().cloned() {
        // As with SQL's USING, a key that is listed by its one name gives one column.
        let shared = keys.iter().find(|(_, key)| !call.is_map("on") && key.name == name);
        if let Some((own, _)) = shared {
            if matches!(kind, JoinType::Right | JoinType::Full) {
                let is_left = own.value.clone().is_not_null().or(!is_matched.clone());
                rows.set(&name, rows.either(&name, is_left, own.value.clone(), value)?);
            }
            continue;
        }
        let own = name.clone();
        while rows.find(&name).is_some() || right.find(&name).is_some_and(|it| it.name != own) {
            name += suffix;
        }
        rows.set(&name, value);
    }
    Ok(rows)
}

pub fn diff(call: &Call) -> Result<Relation> {
    let pair = |(name, _)| Ok((call.named("key", 1, name)?, call.named("key", 0, name)?));
    let keys: Vec<_> = call.entries("key").into_iter().map(pair).collect::<Result<_>>()?;
    if keys.is_empty() {
        return Err(Error::input("`key` names no column").hint("name those that identify a row"));
    }
    let ignored = call.entries("ignore").into_iter().map(|(name, _)| call.named("ignore", 1, name));
    let ignored: Vec<_> = ignored.try_collect()?;
    let unique = |side: usize, key: Vec<NamedExpr>| {
        let message = format!("{} has a duplicate key", call.label(side));
        call.input(side).unique(&key, &call.error(message, "remove the duplicates with `distinct`"))
    };
    let (new_key, old_key): (Vec<_>, Vec<_>) = keys.iter().cloned().unzip();
    let (old, mut new) = (unique(0, old_key)?, unique(1, new_key.clone())?);
    let is_new = new.add_hidden("new", vec![lit(true)])?.remove(0).is_not_null();
    let JoinedRelation { mut rows, right, is_matched, .. } =
        new.join(old, JoinType::Full, &keys, true)?;

    let uncompared = NameIndex::new(ignored.iter().chain(&new_key).map(|it| &it.name));
    let (mut differences, mut columns) = (Vec::new(), Vec::new());
    for NamedExpr { name, value, .. } in rows.columns.iter() {
        let old = right.find(name).map_or_else(null, |it| it.value.clone());
        let common =
            unify(format!("column `{name}`"), &rows.type_of(&old)?, &rows.type_of(value)?)?;
        let [old, new] = [old, value.clone()].map(|it| cast(it, common.clone()));
        if !common.is_null() && !uncompared.contains(name) {
            differences.push(binary_expr(old.clone(), Comparison::IsDistinctFrom, new.clone()));
        }
        columns.push(NamedExpr::new(name, choose([(is_new.clone(), new)], old)));
    }
    let differs = disjunction(differences).unwrap_or(lit(false));
    let cases = [(!is_matched, "insert"), (!is_new, "delete"), (differs, "update")];
    let change = choose(cases.map(|(is, word)| (is, lit(word))), lit("unchanged"));
    let change = rows.add_hidden("change", vec![change])?.remove(0);
    let is_key = |it: &&NamedExpr| new_key.iter().any(|key| key.name == it.name);
    rows.order =
        columns.iter().filter(is_key).map(|it| it.value.clone().sort(true, false)).collect();
    columns.insert(0, NamedExpr::new(call.optional("column").unwrap_or("_op"), change.clone()));
    rows.columns = columns.into_iter().collect();
    if call.flag("unchanged") { Ok(rows) } else { rows.filter(change.not_eq(lit("unchanged"))) }
}
