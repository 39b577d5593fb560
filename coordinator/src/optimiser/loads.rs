//! A load's partition count and diff algorithm.
//!
//! The sample's choice stands unless a goal would be missed. Then the measured times decide, and an
//! algorithm that was never measured gets a try.

use lockstep_plan::{Algorithm, Choice, PairSample};

use super::draft::StagePlanner;
use super::report::time_text;
use super::{CostItem, Goal, StagePolicy, model};

/// A few partitions for each core even out their loads.
const PARTITIONS_PER_CORE: u32 = 2;

impl StagePlanner<'_> {
    pub fn tune_load(
        &mut self,
        name: &str,
        sample: &PairSample,
        choice: &mut Choice,
        policy: &mut StagePolicy,
    ) {
        if let Some(goal) = self.speed_goal(&policy.goals) {
            self.split_load(name, sample, choice, &policy.goals, goal);
            if !choice.is_asked_for() && choice.algorithm != Algorithm::Auto {
                self.pick_algorithm(name, sample, choice, &policy.goals, goal);
            }
        }
        (policy.cores, policy.spread) = self.cores_for(&policy.goals, choice.partitions);
        policy.cost_items = vec![self.load_cost(name, sample, choice, &policy.goals)];
    }

    fn load_cost(
        &self,
        name: &str,
        sample: &PairSample,
        choice: &Choice,
        over: &[usize],
    ) -> CostItem {
        let (cores, spread) = self.cores_for(over, choice.partitions);
        let seconds = self.overhead(spread)
            + model::PARTITION * f64::from(choice.partitions)
            + model::on_cores(model::diff(sample, choice.algorithm), cores);
        self.item(format!("{name}\t{}", choice.algorithm), seconds)
    }

    fn split_load(
        &mut self,
        name: &str,
        sample: &PairSample,
        choice: &mut Choice,
        over: &[usize],
        goal: &Goal,
    ) {
        let most = (self.most_cores(over) * PARTITIONS_PER_CORE).next_power_of_two();
        let counts = std::iter::successors(Some(choice.partitions), |count| Some(count * 2));
        let options = counts.take_while(|count| *count <= most).map(|partitions| {
            let option = Choice { partitions, ..choice.clone() };
            (partitions, self.load_cost(name, sample, &option, over).seconds)
        });
        let Some((partitions, seconds)) = options.min_by(|a, b| a.1.total_cmp(&b.1)) else {
            return;
        };
        if partitions != choice.partitions {
            let decision = format!("{partitions} in place of {}", choice.partitions);
            self.choose(
                "partitions",
                name,
                [decision, format!("{goal} needs more cores at work")],
                seconds,
            );
            choice.partitions = partitions;
        }
    }

    fn pick_algorithm(
        &mut self,
        name: &str,
        sample: &PairSample,
        choice: &mut Choice,
        over: &[usize],
        goal: &Goal,
    ) {
        let time_of = |algorithm| {
            let item = self.load_cost(name, sample, &Choice { algorithm, ..choice.clone() }, over);
            (algorithm, self.input.basis.costs.factor(&item.name).is_some(), item.seconds)
        };
        let (usual, is_measured, usual_seconds) = time_of(choice.algorithm);
        if !is_measured || sample.old_rows == 0 {
            return;
        }
        let suitable = [
            (Algorithm::Merge, sample.sorted),
            (Algorithm::Window, sample.nearby >= 0.5),
            (Algorithm::Fingerprint, true),
            (Algorithm::Hash, true),
        ];
        let options = suitable.into_iter().filter(|(_, suits)| *suits).map(|(it, _)| time_of(it));
        let best = options.min_by(|a, b| a.1.cmp(&b.1).then(a.2.total_cmp(&b.2)));
        let Some((algorithm, is_measured, seconds)) = best else { return };
        if algorithm == usual || (is_measured && seconds >= usual_seconds) {
            return;
        }
        let verdict = if is_measured { "was measured to be faster" } else { "is not measured yet" };
        let reason = format!("{usual} takes {}, and this {verdict}", time_text(usual_seconds));
        let decision = format!("{algorithm} in place of {usual}");
        self.choose("algorithm", name, [decision, format!("{goal}: {reason}")], seconds);
        (choice.algorithm, choice.reason) = (algorithm, reason);
    }
}
