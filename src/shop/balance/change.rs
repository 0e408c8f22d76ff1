//! Deposits to a balance, and withdrawals from it.

use serde::Deserialize;
use utoipa::ToSchema;

use super::{Balance, Movement};
use crate::shop::records::{Appended, Ledger, Ruling};
use crate::shop::refusal::Refusal;
use crate::values::{BalanceId, Currency, Delta, MAX_MONEY, Money};

#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"delta": 5000, "currency": "USD"}))]
pub struct BalanceAdjustment {
    /// In minor units: positive deposits, negative withdraws.
    pub delta: Delta,
    pub currency: Currency,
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
    ledger.put(&ledger.lock(&movement.balance)?, Balance { amount, currency: currency.clone() });
    if movement.delta != 0 {
        ledger.append(Appended::Movement(movement));
    }
    Ok(())
}

pub fn adjust(ledger: &mut Ledger, id: &BalanceId, adjustment: &BalanceAdjustment) -> Ruling {
    let movement = Movement { balance: id.clone(), delta: adjustment.delta.get(), order: None };
    apply(ledger, movement, &adjustment.currency)
}
