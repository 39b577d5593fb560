//! Each [`FloatStatistic`] as an aggregate and window function of DataFusion's.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, LargeBinaryBuilder};
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::{Result, ScalarValue, internal_datafusion_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF,
    Signature, Volatility,
};

use super::exact::{Sum, take};
use super::statistic::{FloatStatistic, add_row};

/// A guess at what a sum of products allocates, once it has outgrown 128 bits.
const OVERFLOW_BYTES: usize = 112;

#[derive(Debug, PartialEq, Eq, Hash)]
struct ExactAggregate {
    name: String,
    statistic: FloatStatistic,
    signature: Signature,
}

pub fn function((name, statistic): (&str, FloatStatistic)) -> Arc<AggregateUDF> {
    let floats = vec![DataType::Float64; statistic.arguments()];
    let signature = Signature::exact(floats, Volatility::Immutable);
    Arc::new(ExactAggregate { name: format!("_exact_{name}"), statistic, signature }.into())
}

impl AggregateUDFImpl for ExactAggregate {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Field::new(format!("{}[sums]", call.name), DataType::LargeBinary, true).into()])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(match call.is_distinct {
            true => Box::new(Distinct { statistic: self.statistic, rows: HashMap::new() }),
            false => Box::new(OneGroup(GroupSums::new(self.statistic, 1))),
        })
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        !call.is_distinct
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(GroupSums::new(self.statistic, 0)))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }
}

/// Yields the number, y and x of each row without a NULL. A single argument stands for both.
fn rows(
    arguments: &[ArrayRef],
    statistic: FloatStatistic,
) -> impl Iterator<Item = (usize, f64, f64)> {
    let [y, x] =
        [0, statistic.arguments() - 1].map(|at| arguments[at].as_primitive::<Float64Type>());
    let valid = (0..x.len()).filter(|&row| x.is_valid(row) && y.is_valid(row));
    valid.map(|row| (row, y.value(row), x.value(row)))
}

fn states(states: &[ArrayRef]) -> impl Iterator<Item = (usize, &[u8])> {
    states[0].as_binary::<i64>().iter().enumerate().filter_map(|(row, state)| Some((row, state?)))
}

#[derive(Debug)]
struct GroupSums {
    statistic: FloatStatistic,
    counts: Vec<i64>,
    /// The sums of each group in turn.
    sums: Vec<Sum>,
}

impl GroupSums {
    fn new(statistic: FloatStatistic, groups: usize) -> Self {
        let mut new = Self { statistic, counts: Vec::new(), sums: Vec::new() };
        new.grow(groups);
        new
    }

    fn grow(&mut self, groups: usize) {
        self.counts.resize(groups, 0);
        self.sums.resize_with(groups * self.statistic.sums(), Sum::default);
    }

    fn sums_of(&mut self, group: usize) -> &mut [Sum] {
        &mut self.sums[group * self.statistic.sums()..][..self.statistic.sums()]
    }

    fn add(&mut self, group: usize, y: f64, x: f64, times: i64) {
        self.counts[group] += times;
        add_row(self.sums_of(group), y, x, times);
    }

    fn merge(&mut self, group: usize, mut state: &[u8]) -> Result<()> {
        let mut merge = || {
            self.counts[group] += i64::from_le_bytes(take(&mut state)?);
            self.sums_of(group).iter_mut().try_for_each(|sum| sum.merge(&mut state))
        };
        merge().ok_or_else(|| internal_datafusion_err!("a partial sum is cut off"))
    }

    fn split_off(&mut self, emit_to: EmitTo) -> Self {
        let counts = emit_to.take_needed(&mut self.counts);
        let sums = EmitTo::First(counts.len() * self.statistic.sums()).take_needed(&mut self.sums);
        Self { statistic: self.statistic, counts, sums }
    }

    fn each(&self) -> impl Iterator<Item = (i64, &[Sum])> {
        self.counts.iter().copied().zip(self.sums.chunks(self.statistic.sums()))
    }

    fn values(&self) -> ArrayRef {
        let values = self.each().map(|(count, sums)| self.statistic.value(count, sums));
        Arc::new(values.collect::<Float64Array>())
    }

    fn encoded(&self) -> ArrayRef {
        let (mut states, mut state) = (LargeBinaryBuilder::new(), Vec::new());
        for (count, sums) in self.each() {
            state.clear();
            state.extend(count.to_le_bytes());
            sums.iter().for_each(|sum| sum.encode(&mut state));
            states.append_value(&state);
        }
        Arc::new(states.finish())
    }
}

impl GroupsAccumulator for GroupSums {
    fn update_batch(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        total: usize,
    ) -> Result<()> {
        self.grow(total);
        for (row, y, x) in rows(arguments, self.statistic) {
            if filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row)) {
                self.add(groups[row], y, x, 1);
            }
        }
        Ok(())
    }

    fn merge_batch(&mut self, partial: &[ArrayRef], groups: &[usize], total: usize) -> Result<()> {
        self.grow(total);
        states(partial).try_for_each(|(row, state)| self.merge(groups[row], state))
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        Ok(self.split_off(emit_to).values())
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.split_off(emit_to).encoded()])
    }

    fn convert_to_state(
        &self,
        arguments: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let (mut alone, groups) =
            (Self::new(self.statistic, 0), Vec::from_iter(0..arguments[0].len()));
        alone.update_batch(arguments, &groups, filter, groups.len())?;
        Ok(vec![alone.encoded()])
    }

    fn size(&self) -> usize {
        let products = self.counts.len() * self.statistic.sums().div_euclid(2);
        self.counts.capacity() * size_of::<i64>()
            + self.sums.capacity() * size_of::<Sum>()
            + products * OVERFLOW_BYTES
    }
}

#[derive(Debug)]
struct OneGroup(GroupSums);

impl OneGroup {
    fn add(&mut self, arguments: &[ArrayRef], times: i64) -> Result<()> {
        rows(arguments, self.0.statistic).for_each(|(_, y, x)| self.0.add(0, y, x, times));
        Ok(())
    }
}

impl Accumulator for OneGroup {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        self.add(arguments, 1)
    }

    fn retract_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        self.add(arguments, -1)
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, partial: &[ArrayRef]) -> Result<()> {
        states(partial).try_for_each(|(_, state)| self.0.merge(0, state))
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.0.statistic.value(self.0.counts[0], &self.0.sums).into())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::try_from_array(&self.0.encoded(), 0)?])
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.0.size()
    }
}

#[derive(Debug)]
struct Distinct {
    statistic: FloatStatistic,
    /// How often each y and x came, by their bits.
    rows: HashMap<[[u8; 8]; 2], i64>,
}

impl Distinct {
    fn add(&mut self, arguments: &[ArrayRef], times: i64) -> Result<()> {
        for (_, y, x) in rows(arguments, self.statistic) {
            // Adding zero makes -0.0 the same as 0.0.
            let key = [y, x].map(|value| (value + 0.0).to_le_bytes());
            if *self.rows.entry(key).and_modify(|count| *count += times).or_insert(times) == 0 {
                self.rows.remove(&key);
            }
        }
        Ok(())
    }
}

impl Accumulator for Distinct {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        self.add(arguments, 1)
    }

    fn retract_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        self.add(arguments, -1)
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, partial: &[ArrayRef]) -> Result<()> {
        let keys =
            states(partial).flat_map(|(_, state)| state.as_chunks::<8>().0.as_chunks::<2>().0);
        self.rows.extend(keys.map(|key| (*key, 1)));
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut all = GroupSums::new(self.statistic, 1);
        for [y, x] in self.rows.keys() {
            all.add(0, f64::from_le_bytes(*y), f64::from_le_bytes(*x), 1);
        }
        OneGroup(all).evaluate()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let keys = self.rows.keys().flatten().flatten().copied();
        Ok(vec![ScalarValue::LargeBinary(Some(keys.collect()))])
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.rows.capacity() * size_of::<([u64; 2], i64)>()
    }
}
