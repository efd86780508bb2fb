//! The parameters of a query or of a form.

use std::collections::HashMap;

use crate::http::PATH;

pub struct Form(HashMap<String, String>);

impl Form {
    /// As OAuth says, a parameter with no value is absent, and none may be repeated.
    pub fn parse(encoded: &[u8]) -> Result<Self, String> {
        let mut fields = HashMap::new();
        for (name, value) in form_urlencoded::parse(encoded).into_owned() {
            if !value.is_empty() && fields.insert(name, value).is_some() {
                return Err("a parameter is given twice".into());
            }
        }
        Ok(Self(fields))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn need(&self, name: &str) -> Result<&str, String> {
        self.get(name).ok_or_else(|| format!("{name} is missing"))
    }

    /// RFC 8707. A token is only ever good at this server, so the indicator may be left out.
    pub fn check_resource(&self, origin: &str) -> Result<(), String> {
        let is_ours = |resource: &str| {
            let resource = resource.trim_end_matches('/');
            resource.strip_suffix(PATH).unwrap_or(resource).eq_ignore_ascii_case(origin)
        };
        match self.get("resource").is_none_or(is_ours) {
            true => Ok(()),
            false => Err(format!("the only resource here is {origin}{PATH}")),
        }
    }
}
