//! Each platform's export.

use super::*;

#[test]
fn shopify_variants_inherit_from_the_first_row_under_old_and_new_names() {
    let rows = "sock,,,Sky Blue,L,,shopify,-1,continue,6.50,\n\
                sock,Sock,draft,Red,S,'01,shopify,4,deny,6.00,a.png\n\
                sock,,,,,,,,,,b.png\n\
                pin,Pin,Active,Default Title,,,,7,DENY,2,\n";
    for header in [
        "Handle,Title,Status,Option1 Value,Option2 Value,Variant SKU,Variant Inventory Tracker,\
         Variant Inventory Qty,Variant Inventory Policy,Variant Price,Image Src",
        "URL handle,Title,Status,Option1 value,Option2 value,SKU,Inventory tracker,\
         Inventory quantity,Continue selling when out of stock,Price,Product image URL",
    ] {
        let listings = [
            "sock:sky-blue:l|Sock - Sky Blue / L|USD 650|-1 left|draft|backorder",
            "01|Sock - Red / S|USD 600|4 left|draft|no backorder",
            "pin|Pin|USD 200|untracked|on sale|no backorder",
        ];
        check(format!("{header}\n{rows}"), &listings, &[]);
    }
}

#[test]
fn a_tracked_shopify_variant_without_a_quantity_column_is_tracked() {
    let file = "Handle,Title,Variant Inventory Tracker,Variant Price\npin,Pin,shopify,2\n";
    check(file, &["pin|Pin|USD 200|tracked"], &[]);
}

#[test]
fn both_shopify_inventory_layouts_give_the_skus_of_the_product_export() {
    let by_row = "Handle,Title,Option1 Value,Option2 Value,SKU,Location,Available (not editable),\
                  On hand (current),On hand (new)\n\
                  sock,Sock,Sky Blue,L,,Warehouse,2,4,\nsock,Sock,Sky Blue,L,,Kiosk,0,0,3\n\
                  pin,Pin,Default Title,,,Kiosk,not stocked,not stocked,\n";
    let by_column = "Handle,Title,Option1 Value,Option2 Value,SKU,HS Code,Warehouse,Kiosk,Note\n\
                     sock,Sock,Sky Blue,L,,611595,2,3,wool\npin,Pin,Default Title,,,,Not stocked,0,\n";
    for file in [by_row, by_column] {
        check(file, &["sock:sky-blue:l|5 left", "pin|0 left"], &[]);
    }
}

#[test]
fn long_made_up_skus_fit_and_stay_apart() {
    let handle = "é".repeat(200);
    let file = format!("Handle,Option1 Value,On hand\n{handle},S,1\n{handle},M,2\n");
    assert_eq!(read_in("USD", file).unwrap().listings.len(), 2);
}

#[test]
fn woocommerce_lists_only_what_is_sold() {
    check(
        "ID,Type,SKU,Name,Published,In stock?,Stock,Backorders allowed?,Sale price,Regular price,Parent\n\
         1,\"simple, virtual\",song,Salt &amp; Sea,1,1,,0,1,2,\n\
         2,simple,,Vase,'-1,0,,0,,9,\n\
         3,variation,rug-s,Rug - S,1,backorder,'-2,notify,,30,id:4\n\
         4,variable,,Rug,0,1,8,0,,,\n\
         5,variation,rug-m,Rug - M,1,1,parent,0,,40,id:4\n\
         6,variation,rug-l,Rug - L,1,1,,0,,50,id:4\n\
         7,grouped,set,Set,1,1,,0,,,\n\
         8,external,ad,Ad,1,1,,0,,5,\n\
         9,booking,tour,Tour,1,1,,0,,5,\n",
        &[
            "song|Salt & Sea|USD 100|untracked|on sale|no backorder",
            "id:2|Vase|USD 900|0 left|draft|no backorder",
            "rug-s|Rug - S|USD 3000|-2 left|draft|backorder",
        ],
        &[(6, "parent's stock"), (7, "parent's stock"), (10, "\"booking\"")],
    );
}

#[test]
fn shopifys_committed_and_unavailable_units_are_not_for_sale() {
    check(
        "Handle,Location,Incoming (not editable),Unavailable (not editable),Committed (not editable),\
         Available (not editable),On hand (current),On hand (new)\n\
         a,Depot,9,1,3,6,10,\nb,Depot,0,1,3,6,10,20\n",
        &["a|6 left", "b|16 left"],
        &[],
    );
    check("Handle,Committed,On hand\na,3,10\n", &["a|7 left"], &[]);
}

#[test]
fn shopify_locations_add_up_under_any_name_for_the_quantity() {
    check("Handle,Location,Count\na,North,2\na,South,2\n", &["a|4 left"], &[]);
}

#[test]
fn a_shopify_draft_gives_way_to_a_live_product_with_its_sku() {
    check(
        "Handle,Title,Option1 Value,Variant SKU,Variant Price,Variant Compare At Price,\
         Cost per item,Price / France,Unit Price Base Measure,Status\n\
         jug-copy,Copy of Jug,S,j1,9,12,3,8,1,draft\njug-copy,,L,j2,9,,,,,\njug,Jug,S,j1,7,,,,,active\n",
        &["j2|Copy of Jug - L|USD 900|draft", "j1|Jug - S|USD 700|on sale"],
        &[],
    );
}

#[test]
fn woocommerce_is_read_in_four_languages() {
    let rows = "1;variable;tee;Tee;1;visible;;;taxable;1;;;0;0;;;;;\"S, M\";1\n\
                2;variation;tee-s;Tee;1;visible;;2001-01-31;taxable;1;4;2;0;0;15;20;5;tee;S;1\n\
                3;simple;cap;Cap;0;hidden;2001-01-31;;taxable;0;;;0;0;7,50;9;;;;\n";
    for header in [
        "ID;Type;SKU;Name;Published;Visibility in catalog;Date sale price starts;\
         Date sale price ends;Tax status;In stock?;Stock;Low stock amount;Backorders allowed?;\
         Sold individually?;Sale price;Regular price;Download limit;Parent;Attribute 1 value(s);\
         Attribute 1 visible",
        "ID;Tipo;SKU;Nombre;Publicado;Visibilidad en el catálogo;\
         Día en que empieza el precio rebajado;Día en que termina el precio rebajado;\
         Estado del impuesto;¿Existencias?;Inventario;Cantidad de bajo inventario;\
         ¿Permitir reservas de productos agotados?;¿Vendido individualmente?;Precio rebajado;\
         Precio normal;Límite de descargas;Superior;Valor(es) del atributo 1;Atributo visible 1",
        "ID;Typ;Artikelnummer;Name;Veröffentlicht;Sichtbarkeit im Katalog;\
         Datum, an dem Angebotspreis beginnt;Datum, an dem der Angebotspreis endet;Steuerstatus;\
         Vorrätig?;Bestand;Geringe Lagermenge;Lieferrückstände erlaubt?;Nur einzeln verkaufen?;\
         Angebotspreis;Regulärer Preis;Downloadlimit;Übergeordnetes Produkt;Attribut 1 Wert(e);\
         Attribut 1 Sichtbar",
        "ID;Type;UGS;Nom;Publié;Visibilité dans le catalogue;Date de début de promo;\
         Date de fin de promo;État de la TVA;En stock\u{a0}?;Stock;Montant de stock faible;\
         Autoriser les commandes de produits en rupture ?;Vendre individuellement ?;Tarif promo;\
         Tarif régulier;Limite de téléchargement;Parent;Valeur(s) de l’attribut 1 ;Attribut 1 visible",
    ] {
        let listings = [
            "tee-s|Tee - S|USD 2000|4 left|on sale|no backorder",
            "cap|Cap|USD 750|0 left|draft|no backorder",
        ];
        check(format!("{header}\n{rows}"), &listings, &[]);
    }
}

#[test]
fn woocommerce_variations_that_share_a_name_get_their_attributes() {
    check(
        "Type,SKU,Name,Parent,Attribute 1 value(s),Attribute 2 value(s),Attribute 3 value(s)\n\
         variable,bed,Bed - Oslo,,\"Oak, Ash\",Wide,\"Low, High\"\n\
         variation,b1,Bed - Oslo,bed,Oak,Wide,Low\nvariation,b2,,bed,Ash,Wide,High\n\
         variation,r1,Rug,gone,Red,S,Wool\nvariation,m1,Mat - Red,gone,Red,,\nsimple,s,Stool,,Oak,,\n",
        &[
            "b1|Bed - Oslo - Oak, Wide, Low",
            "b2|Bed - Oslo - Ash, Wide, High",
            "r1|Rug - Red, S, Wool",
            "m1|Mat - Red",
            "s|Stool",
        ],
        &[],
    );
}

#[test]
fn magento_lists_only_what_is_sold() {
    let defaults = "\"Catalog, Search\",Use config,0.0000,1,10000.0000,1.0000,1";
    let rows = [
        "jug,,simple,Jug,1,20.000000,15,\"6/23/16, 12:00 AM\",8.0000,1,1,1,0,1,",
        "jug,fr,simple,Cruche,,,,,,,,,,,",
        "cup,,simple,Cup,2,5,4,,8,0,0,0,1,0,",
        "pdf,,downloadable,Guide,1,3,,,0,0,2,0,0,0,",
        "tee-s,,virtual,Tee S,1,9,,,2,1,0,0,1,0,",
        "tee,,configurable,Tee,2,,,,0,1,0,0,1,0,\"sku=tee-s,size=S\"",
        "kit,,bundle,Kit,1,,,,0,1,0,0,1,0,",
        "pot,,simple,Pot,1,6,,,1,1,0,0,1,0,",
        "pot,fr,simple,,,7,,,,,,,,,",
    ];
    let file = format!(
        "sku,store_view_code,product_type,name,product_online,price,special_price,\
         special_price_to_date,qty,is_in_stock,allow_backorders,use_config_backorders,manage_stock,\
         use_config_manage_stock,configurable_variations,visibility,msrp_display_actual_price_type,\
         out_of_stock_qty,min_cart_qty,max_cart_qty,notify_on_stock_below,use_config_max_sale_qty\n{}",
        rows.map(|row| format!("{row},{defaults}\n")).concat()
    );
    check(
        file,
        &[
            "jug|Jug|USD 2000|8 left|on sale",
            "cup|Cup|USD 400|0 left|draft|no backorder",
            "pdf|Guide|USD 300|untracked|on sale|backorder",
            "tee-s|Tee S|USD 900|2 left|draft|no backorder",
        ],
        &[(8, "\"bundle\""), (9, "row 10"), (10, "price differs")],
    );
}

#[test]
fn magento_1_and_stock_sources_are_read() {
    check(
        "sku,_store,_type,_product_websites,_category,name,price,status,qty,min_qty,is_in_stock\n\
         jug,,simple,base,Home,Jug,4.0000,2,3.0000,0.0000,1\n,,,,Gifts,,,,,,\n",
        &["jug|Jug|USD 400|3 left|draft"],
        &[],
    );
    check(
        "source_code,sku,status,quantity\neast,a,1,3\nwest,a,0,5\nsouth,a,1,4\n",
        &["a|7 left"],
        &[],
    );
}

#[test]
fn bigcommerce_variants_follow_their_product() {
    check(
        "Item,ID,Name,Type,SKU,Options,Inventory Tracking,Current Stock,Low Stock,Price,Cost Price,\
         Retail Price,Sale Price,Fixed Shipping Cost,Is Visible\n\
         Product,1,Tee,physical,tee,,variant,0,0,20.00,5,30,18.00,0,TRUE\n\
         Variant,7,,,t-s,Type=Radio|Name=Size|Value=SType=Swatch|Name=Hue|Value=Red[#f00],,4,1,,,,,,\n\
         Variant,8,,,t-l,Type=Radio|Name=Size|Value=L,,,1,25,,,,,\n\
         Image,9,,,,,,,,,,,,,\n\
         Product,2,Guide,digital,,,none,0,0,3.00,0,0,0.00,0,FALSE\n\
         Product,3,Cap,physical,cap,,product,9,0,8,0,0,0,0,TRUE\n\
         Variant,10,,,c-s,Type=Radio|Name=Size|Value=S,,0,0,,,,,,\n",
        &[
            "t-s|Tee - S / Red|USD 1800|4 left|on sale",
            "t-l|Tee - L|USD 2500|tracked|on sale",
            "id:2|Guide|USD 300|untracked|draft",
        ],
        &[(8, "shares its product's stock")],
    );
}

#[test]
fn an_odd_bigcommerce_row_costs_only_itself() {
    check(
        "Item,ID,SKU,Price,Sale Price\nProduct,1,a,2,0\nPrdct,2,b,2,0\nProduct,3,c,2,0\n",
        &["a|USD 200", "c|USD 200"],
        &[(3, "\"Prdct\"")],
    );
}

#[test]
fn a_legacy_bigcommerce_rule_sets_one_variants_price_or_is_a_problem() {
    check(
        "Item Type,Product ID,Product Name,Product Type,Product Code/SKU,Price,Retail Price,\
         Sale Price,Allow Purchases?,Product Visible?,Product Availability,Track Inventory,\
         Current Stock Level,Low Stock Level,Event Date Is Limited?,GPS Enabled\n\
         Product,1,Tee,P,tee,20.00,30,0.00,Y,Y,Two days,by option,0,0,N,N\n\
         \x20 SKU,5,\"[RB]Size=S,[CS]Hue=Red:#f00\",,t-s,,,,,,,,4,0,,\n\
         \x20 SKU,6,[RB]Size=L,,t-l,,,,,,,,2,0,,\n\
         \x20 Rule,7,,,t-l,[FIXED]24.50,,,Y,Y,,,,,,\n\
         Product,2,Jug,P,jug,9,0,7,N,Y,,by product,3,0,N,N\n\
         Product,3,Cap,P,cap,9,0,0,Y,Y,,none,0,0,N,N\n\
         \x20 SKU,8,[RB]Size=L,,c-l,,,,,,,,0,0,,\n\
         \x20 Rule,9,[RB]Size=L,,,[ADD]2,,,Y,Y,,,,,,\n",
        &[
            "t-s|Tee - S / Red|USD 2000|4 left|on sale",
            "t-l|Tee - L|USD 2450|2 left|on sale",
            "jug|Jug|USD 700|3 left|draft",
        ],
        &[(8, "the rule in row 9")],
    );
    check(
        "Product ID,Product Type,Code,Name,Retail Price,Sale Price,Calculated Price,\
         Fixed Shipping Price,Allow Purchases,Product Visible,Product Inventoried,Stock Level\n\
         4,P,pot,Pot,12,0.00,10.00,2,Y,Y,Y,6\n",
        &["pot|Pot|USD 1000|6 left|on sale"],
        &[],
    );
}
