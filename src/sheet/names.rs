//! The one table of column names: which are read, which are harmless, and which may not be passed
//! over.

use self::Format::*;
use self::Meaning::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Plain,
    Shopify,
    WooCommerce,
    Magento,
    /// Magento's export of stock sources.
    MagentoStock,
    BigCommerce,
    /// The lines of carts, and no products.
    Carts,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    Price,
    /// Beside a price, which it stands in for where that is blank.
    RegularPrice,
    /// Beside a price. It may be a cost or a list price.
    OtherPrice,
    SalePrice,
    SaleStart,
    SaleEnd,
    Currency,
    Stock,
    NewStock,
    Available,
    Committed,
    Unavailable,
    /// The quantity at one location. A file may have several.
    LocationStock,
    InStock,
    /// Shopify's, which is blank for an untracked product.
    Tracker,
    Tracked,
    TrackedByDefault,
    Backorder,
    BackorderByDefault,
    Status,
    Published,
    Limit,
    Location,
    Tags,
    /// A file may have several.
    Categories,
    /// With its unit in each cell.
    Weight,
    Grams,
    Kilograms,
    Pounds,
    Ounces,
    Digital,
    Shipped,
    TaxClass,
    Taxable,
    VariantImage,
    Image,
    Sku,
    Name,
    Title,
    Handle,
    /// A size or a colour, say. A file may have several.
    OptionValue,
    OptionList,
    Id,
    Type,
    StoreView,
    Children,
    Cart,
    UpdatedAt,
    Parent,
}

impl Field {
    pub const COUNT: usize = Self::Parent as usize + 1;

    /// Whether it bears on price, stock, status or a limit.
    pub fn bears_on_selling(self) -> bool {
        self as usize <= Self::Limit as usize
    }

    /// Whether it is one of those that `traits` reads.
    pub fn is_trait(self) -> bool {
        (Self::Tags as usize..=Self::Image as usize).contains(&(self as usize))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    /// Only this format's own export has such a column.
    Signature,
    Read(Field),
    Harmless,
    /// A setting that the shop does not have, with the values at which it does nothing.
    Setting(Field, &'static [i64]),
    /// It may be this field, so the file is refused if it holds anything.
    Suspect(Field),
}

const ANY: &[Format] = &[];

/// Names are in lower case, with no accents, spaces or punctuation but `?`. `#` is any number.
/// In the rows that are not read, `*` is any start or end, and `<word>` is one whole word of a name.
///
/// Earlier rows and names win. A column whose field is taken tries the next row that names it.
#[rustfmt::skip]
pub const NAMES: &[(&[Format], Meaning, &str)] = &[
    (&[Magento], Signature, "storeviewcode attributesetcode productonline productwebsites useconfigmanagestock"),
    (&[MagentoStock], Signature, "sourcecode"),
    (&[BigCommerce], Signature, "productcodesku productinventoried"),
    (&[Carts], Signature, "cartid"),

    (&[Carts], Read(Field::Cart), "cartid"),
    (&[Carts], Read(Field::Stock), "quantity qty"),
    (&[Carts], Read(Field::UpdatedAt), "updatedat updated lastupdated modifiedat"),
    (&[Shopify], Read(Field::Available), "availablenoteditable available"),
    (&[Shopify], Read(Field::Committed), "committednoteditable committed"),
    (&[Shopify], Read(Field::Unavailable), "unavailablenoteditable unavailable"),
    (&[Magento], Read(Field::Type), "producttype type"),
    (&[Magento], Read(Field::StoreView), "storeviewcode store"),
    (&[Magento], Read(Field::Children), "configurablevariations"),
    (&[Magento], Read(Field::Published), "productonline status"),
    (&[Magento], Read(Field::TrackedByDefault), "useconfigmanagestock"),
    (&[Magento], Read(Field::BackorderByDefault), "useconfigbackorders"),
    (&[MagentoStock], Read(Field::Location), "sourcecode"),
    (&[MagentoStock], Read(Field::InStock), "status"),
    (&[BigCommerce], Read(Field::Type), "itemtype item"),
    (&[BigCommerce], Read(Field::Sku), "sku productcodesku code"),
    (&[BigCommerce], Read(Field::OptionList), "options"),
    (&[BigCommerce], Read(Field::Price), "price calculatedprice"),
    (&[BigCommerce], Read(Field::Status), "allowpurchases? allowpurchases"),
    (&[BigCommerce], Read(Field::Published), "isvisible productvisible? productvisible"),
    (&[BigCommerce], Read(Field::Tracked), "inventorytracking trackinventory productinventoried"),
    (&[BigCommerce], Harmless, "retailprice calculatedprice productinventoried productnotvisible productavailability \
        eventdate* gps* productfile*"),
    (&[WooCommerce], Read(Field::Type), "type tipo typ"),

    (ANY, Read(Field::Sku), "sku variantsku productsku itemsku skucode skuid productcode itemcode itemnumber \
        articlenumber partnumber artikelnummer ugs"),
    (ANY, Read(Field::Name), "name productname itemname nombre nom"),
    (ANY, Read(Field::Title), "title producttitle product item"),
    (ANY, Read(Field::Price), "price variantprice sellingprice regularprice precionormal regularerpreis \
        tarifregulier retailprice unitprice"),
    (ANY, Read(Field::RegularPrice), "regularprice"),
    (ANY, Read(Field::OtherPrice), "retailprice unitprice"),
    (ANY, Read(Field::SalePrice), "saleprice specialprice preciorebajado angebotspreis tarifpromo"),
    (ANY, Read(Field::SaleStart), "salestart salestarts salestartdate datesalepricestarts specialpricefromdate \
        specialfromdate diaenqueempiezaelpreciorebajado datumandemangebotspreisbeginnt \
        datumandemderangebotspreisbeginnt datededebutdepromo"),
    (ANY, Read(Field::SaleEnd), "saleend saleends saleenddate datesalepriceends specialpricetodate \
        specialtodate diaenqueterminaelpreciorebajado datumandemangebotspreisendet \
        datumandemderangebotspreisendet datedefindepromo"),
    (ANY, Read(Field::Currency), "currency currencycode"),
    (ANY, Read(Field::Stock), "stock onhandcurrent onhand variantinventoryqty inventoryquantity inventoryqty \
        stockquantity stockqty stocklevel currentstock currentstocklevel stockonhand quantityonhand qtyonhand \
        quantityinstock qtyinstock unitsinstock quantity qty inventory inventario bestand lager \
        availablenoteditable available instock"),
    (ANY, Read(Field::NewStock), "onhandnew"),
    (ANY, Read(Field::LocationStock), "locationstock"),
    (ANY, Read(Field::InStock), "stockstatus instock? isinstock instock existencias? eninventario? vorratig? enstock?"),
    (ANY, Read(Field::Tracker), "variantinventorytracker inventorytracker"),
    (ANY, Read(Field::Tracked), "tracked trackinventory inventorytracking managestock"),
    (ANY, Read(Field::Backorder), "backorder backorders backordersallowed? backordersallowed allowbackorders \
        variantinventorypolicy inventorypolicy continuesellingwhenoutofstock permitirreservasdeproductosagotados? \
        permitirpedidospendientes? lieferruckstandeerlaubt? ruckstandeerlaubt? \
        autoriserlescommandesdeproduitsenrupture?"),
    (ANY, Read(Field::Location), "location locationname warehouse"),
    (ANY, Read(Field::Status), "status"),
    (ANY, Read(Field::Published), "published publishedononlinestore active publicado veroffentlicht publie"),
    (ANY, Read(Field::Limit), "limitpercustomer maxpercustomer"),
    (ANY, Read(Field::Tags), "tags tag etiquetas schlagworter etiquettes"),
    (ANY, Read(Field::Categories), "categories category productcategory collection collections categorias kategorien"),
    (&[Shopify], Read(Field::Categories), "type"),
    (ANY, Read(Field::Grams), "grams variantgrams weightvaluegrams weightg weightgrams weightingrams pesog gewichtg poidsg"),
    (ANY, Read(Field::Kilograms), "weightkg weightinkg pesokg gewichtkg poidskg"),
    (ANY, Read(Field::Pounds), "weightlbs weightlb pesolbs gewichtlbs poidslbs"),
    (ANY, Read(Field::Ounces), "weightoz pesooz gewichtoz poidsoz"),
    (ANY, Read(Field::Weight), "weight productweight"),
    (ANY, Read(Field::Digital), "digital virtual"),
    (ANY, Read(Field::Shipped), "requiresshipping variantrequiresshipping"),
    (ANY, Read(Field::TaxClass), "taxclass taxclassname producttaxclass clasedeimpuesto steuerklasse classedetva"),
    (ANY, Read(Field::Taxable), "taxable varianttaxable chargetax taxstatus estadodelimpuesto steuerstatus etatdelatva"),
    (ANY, Read(Field::VariantImage), "variantimage variantimageurl"),
    (ANY, Read(Field::Image), "image imageurl imagesrc productimageurl images baseimage productimageurl# imagenes bilder"),
    (&[Plain, Shopify], Read(Field::Handle), "handle urlhandle"),
    (&[Plain, WooCommerce, BigCommerce], Read(Field::Id), "id productid"),
    (&[Plain, WooCommerce], Read(Field::Parent), "parent parentsku superior ubergeordnetesprodukt"),
    (&[Plain, Shopify, WooCommerce], Read(Field::OptionValue), "option option#value"),
    (&[Plain, WooCommerce], Read(Field::OptionValue), "attribute#values valoresdelatributo# attribut#werte \
        valeursdelattribut#"),
    (&[Plain], Read(Field::OptionValue), "optionvalue# variant size color colour"),

    // Limits for one order. The shop's own limit is over all of a customer's orders.
    (ANY, Setting(Field::Limit, &[0]), "soldindividually* vendidoindividualmente? nureinzelnverkaufen? \
        vendreindividuellement? maximumpurchasequantity"),
    (ANY, Setting(Field::Limit, &[0, 10_000]), "maxcartqty maxsaleqty"),
    (ANY, Setting(Field::Limit, &[0, 1]), "mincartqty minsaleqty minimumpurchasequantity qtyincrements"),
    (&[Magento], Setting(Field::Stock, &[0]), "outofstockqty minqty"),
    (&[Magento], Suspect(Field::Price), "customoptions"),

    // What the shop paid, and prices that are only shown.
    (ANY, Harmless, "<cost> costprice <coste> <costo> purchaseprice buyprice buyingprice supplierprice \
        wholesaleprice einkaufspreis prixdachat *compareat* compareprice <msrp> <rrp> mapprice *shippingprice \
        unitpricetotalmeasure* unitpricebasemeasure* *grundpreis* *hinweis"),
    // Thresholds, pack sizes, and stock that is not here yet.
    (ANY, Harmless, "*lowstock* minstock minimumstock maxstock maximumstock <reorder> stockvalue inventoryvalue \
        stockcode packqty packquantity caseqty casequantity boxqty boxquantity <incoming> \
        cantidaddebajoinventario geringelagermenge mengefurgeringenbestand montantdestockfaible"),
    // Downloads, and where a storefront shows things.
    (ANY, Harmless, "download* limitededescargas \
        limitedetelechargement visibilityincatalog visibilidadenelcatalogo sichtbarkeitimkatalog \
        visibilitedanslecatalogue attribute#visible atributovisible# attribut#sichtbar attribut#visible"),
    (&[Shopify], Harmless, "<total> *metafieldsshopify* googleshopping*"),
    (&[Magento], Harmless, "visibility useconfig* bundle* *msrp* mapenabled minimalprice isqtydecimal enableqtyincrements \
        notifyonstockbelow notifystockqty *deferredstockupdate stockstatuschangedauto* giftmessageavailable \
        giftwrapping* hidefromproductpage mediaisdisabled associateddefaultqty"),

    (ANY, Suspect(Field::SalePrice), "<sale> *discount* <promo> <offer> *rabatt* *descuento* <oferta> <remise>"),
    (ANY, Suspect(Field::Price), "*price* *pricing* *preis* *precio* <prix> <tarif> *prezzo* <preco> *prijs* <pris> \
        <cena> <pvp> *currency*"),
    (ANY, Suspect(Field::Limit), "<limit> <limits> <limite> <max> <maximum> <moq> *percustomer* *perorder*"),
    (ANY, Suspect(Field::Stock), "*stock* *qty* *quantit* *inventor* *inventa* *onhand* *availab* *backorder* \
        *soldout* <committed> <reserved> <allocated> <units> *bestand* <lager> *menge* *vorrat* *existencia* \
        *cantidad* *disponib* *magazzino* *estoque* *voorraad*"),
    (ANY, Suspect(Field::Status), "*status* *publish* <active> isactive <inactive> *enabled* *disabled* *visib* \
        <hidden> <draft> *archived* *discontinued* <deleted> <online> *purchasable* allowpurchases* <estado> \
        <activo> <aktiv> <statut> <actif> pubblicato gepubliceerd"),
    // Only beside a sale price.
    (&[Plain], Suspect(Field::SaleEnd), "<start> <starts> <from> <end> <ends> <to> <until> <valid> *expir*"),

    // The rest of an inventory export, in which any other column of numbers is a location.
    (&[Shopify], Harmless, "<option> option#* <variant> <hs> <coo> <image> *barcode* <bin> <weight>"),
];
