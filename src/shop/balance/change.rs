//! Deposits to a balance, and withdrawals from it.

use serde::Deserialize;
use utoipa::ToSchema;

use super::{Balance, Movement};
use crate::shop::records::{Appended, Ledger, Ruling};
use crate::shop::refusal::Refusal;
use crate::values::{BalanceId, Currency, Delta, MAX_MONEY, Money, Time, Update};

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"delta": 5000, "currency": "USD"}))]
pub struct BalanceAdjustment {
    /// In minor units: positive deposits, negative withdraws.
    pub delta: Delta,
    pub currency: Currency,
}

/// A field that is left out stays, and null clears it.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"frozen": true}))]
pub struct BalanceTerms {
    #[serde(default)]
    #[schema(value_type = Option<Time>)]
    pub expires_at: Update<Time>,
    #[serde(default)]
    #[schema(value_type = Option<bool>)]
    pub frozen: Update<bool>,
}

pub fn set_terms(ledger: &mut Ledger, id: &BalanceId, terms: &BalanceTerms) -> Ruling {
    let locked = ledger.lock::<Balance>(id)?;
    let mut balance = Balance::clone(locked.record.as_ref().ok_or(Refusal::not_found("balance"))?);
    balance.expires_at = terms.expires_at.apply(balance.expires_at, |time| time);
    balance.frozen = terms.frozen.or_keep(&balance.frozen, |frozen| *frozen);
    ledger.put(&locked, balance);
    Ok(())
}

/// What an order returns still goes back to such a balance, and an operator can still adjust it.
pub fn check_spendable(ledger: &Ledger, id: &BalanceId) -> Ruling {
    let reason = match ledger.lock::<Balance>(id)?.record {
        Some(balance) if balance.frozen => "is frozen",
        Some(balance) if balance.expires_at.is_some_and(|end| end <= ledger.now) => "has expired",
        _ => return Ok(()),
    };
    Err(Refusal::BalanceUnavailable { reason }.into())
}

/// What the balance holds, which must be in `currency`.
pub fn amount(ledger: &Ledger, id: &BalanceId, currency: &Currency) -> Ruling<Option<Money>> {
    match ledger.lock::<Balance>(id)?.record {
        Some(balance) if balance.currency != *currency => {
            Err(Refusal::CurrencyMismatch { currency: balance.currency.clone() }.into())
        }
        balance => Ok(balance.map(|balance| balance.amount)),
    }
}

pub fn apply(ledger: &mut Ledger, movement: Movement, currency: &Currency) -> Ruling {
    let before = amount(ledger, &movement.balance, currency)?.unwrap_or(0);
    let amount = before + movement.delta;
    if amount < 0 {
        return Err(Refusal::InsufficientBalance { amount: before }.into());
    }
    // What an order returns is always taken back.
    if amount > MAX_MONEY && movement.order.is_none() {
        return Err(Refusal::limit("a balance", MAX_MONEY).into());
    }
    if movement.order.is_some() && movement.delta < 0 {
        check_spendable(ledger, &movement.balance)?;
    }
    let locked = ledger.lock::<Balance>(&movement.balance)?;
    let (expires_at, frozen) =
        locked.record.as_ref().map_or((None, false), |it| (it.expires_at, it.frozen));
    ledger.put(&locked, Balance { amount, currency: currency.clone(), expires_at, frozen });
    if movement.delta != 0 {
        ledger.append(Appended::Movement(movement));
    }
    Ok(())
}

pub fn adjust(ledger: &mut Ledger, id: &BalanceId, adjustment: &BalanceAdjustment) -> Ruling {
    let movement = Movement { balance: id.clone(), delta: adjustment.delta.get(), order: None };
    apply(ledger, movement, &adjustment.currency)
}
