//! A flag for the weight of each term of the objective.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, value_parser};
use fairmetric::Term;

/// The weights that were given for each term: at most one, unless they are `LISTS` to try.
pub struct WeightFlags<const LISTS: bool>(pub Vec<(Term, Vec<f64>)>);

impl<const LISTS: bool> Args for WeightFlags<LISTS> {
    fn augment_args(command: Command) -> Command {
        command.args(Term::ALL.iter().map(|Term { setting, about, default, .. }| {
            let flag =
                Arg::new(setting).long(setting.replace('_', "-")).value_parser(value_parser!(f64));
            match LISTS {
                true => (flag.value_name("W,…").value_delimiter(',').action(ArgAction::Append))
                    .help(format!("Weights to try for {about}")),
                false => {
                    flag.value_name("W").help(format!("The weight of {about} [default: {default}]"))
                }
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const LISTS: bool> FromArgMatches for WeightFlags<LISTS> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |term: &Term| Some((*term, matches.get_many(term.setting)?.copied().collect()));
        Ok(Self(Term::ALL.iter().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
