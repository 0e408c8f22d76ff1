//! What is particular to a caller who holds a shopper's token: their group, and their guesses at codes.

use super::App;
use super::auth::{Caller, forbidden};
use super::limits::Client;
use super::problem::Answer;
use crate::engine::{self, Error};
use crate::shop::cart::edit::Action;
use crate::shop::command::{CartChange, Command};
use crate::shop::refusal::Refusal;
use crate::shop::subject::{Resource, Subject};
use crate::values::{CartId, CustomerId, Group};

/// A guest or a signed-in shopper.
#[derive(Clone, Debug, PartialEq)]
pub struct Shopper {
    /// The one cart that is theirs.
    pub cart: CartId,
    /// The one that their token names.
    pub group: Option<Group>,
}

impl Shopper {
    pub fn differs_from(&self, cart: &Resource) -> bool {
        matches!(cart, Resource::Cart(priced) if priced.cart.token_group != self.group)
    }

    /// The cart must have the token's group, or the backend's checkout would not give the prices
    /// that the shopper saw.
    pub async fn put_group_on_cart(&self, app: App) -> engine::Result<Resource> {
        let change = CartChange::Edit(vec![Action::SetTokenGroup(self.group.clone())]);
        let command = Command::Cart { id: self.cart.clone(), seen: None, change };
        Ok(app.engine.write(command.into()).await?.resource)
    }

    /// Before a write, whose answer must have the group's prices.
    pub async fn prepare_cart(&self, app: App) -> engine::Result<()> {
        let may_have_group =
            !self.cart.is_guests() && app.shoppers.as_ref().is_some_and(|jwts| jwts.names_groups());
        if may_have_group && self.differs_from(&self.read_cart(app).await?) {
            self.put_group_on_cart(app).await?;
        }
        Ok(())
    }

    async fn read_cart(&self, app: App) -> engine::Result<Resource> {
        app.engine.read(Subject::Cart(self.cart.clone())).await.0
    }

    /// The group that their cart is priced for, and whose limits count.
    pub async fn standing(&self, app: App) -> engine::Result<(Option<Group>, Option<CustomerId>)> {
        let Resource::Cart(priced) = self.read_cart(app).await? else { return Ok((None, None)) };
        Ok((priced.cart.customer_group.clone().or(self.group.clone()), priced.buyer.clone()))
    }
}

pub fn check_may_price(caller: &Caller, does_so: bool) -> Answer<()> {
    if does_so && matches!(caller, Caller::Shopper(_)) {
        return forbidden("only the backend can give a unit_price, a customer or a group");
    }
    Ok(())
}

/// Runs a request that has discount codes. It is counted as a wrong guess first, and forgiven if it was none.
pub async fn count_wrong_codes<T>(
    app: App,
    caller: &Caller,
    Client(network): Client,
    cart: Option<CartId>,
    request: impl Future<Output = engine::Result<T>>,
) -> Answer<T> {
    // A shopper can get new carts, so their network is counted too. The backend's is everyone's.
    let network = (*caller != Caller::Backend).then_some(network);
    let guessers: Vec<_> = network.into_iter().chain(cart.map(|cart| cart.to_string())).collect();
    let refund = |spent: &[String]| spent.iter().for_each(|name| app.wrong_code_limit.refund(name));
    for (place, guesser) in guessers.iter().enumerate() {
        let spent = app.wrong_code_limit.spend(guesser, "wrong discount codes");
        spent.inspect_err(|_| refund(&guessers[..place]))?;
    }
    let result = request.await;
    if !matches!(result, Err(Error::Refused(Refusal::UnknownDiscount { .. }))) {
        refund(&guessers);
    }
    Ok(result?)
}
